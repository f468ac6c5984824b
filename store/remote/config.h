// One store's settings, and the environment as it was when the store was opened.
#pragma once

#include "store/http/client.h"

namespace mdsio::net {

using Names = std::vector<std::string_view>;

/// Values are trimmed, and an empty one counts as absent. Bad values throw InvalidArgument.
class Config {
 public:
  /// `own` names the backend's settings beyond the common ones. `secret` names those that a
  /// credentials callback may also return.
  Config(std::string_view scheme, const StorageOptions& options, const Names& own, Names secret);

  /// The setting, or else the first of `variables` that is set.
  std::string get(std::string_view setting, const Names& variables = {}) const;
  std::string variable(std::string_view name) const { return get({}, {name}); }
  bool flag(std::string_view setting) const;
  bool variable_is_true(std::string_view name) const;
  /// A whole number from `low` to `high`. A size may have a unit.
  std::uint64_t number(std::string_view setting, std::uint64_t fallback, std::uint64_t low,
                       std::uint64_t high) const;
  /// As get(), for the address of a service. `scheme` is for a value that names none.
  std::optional<Url> address(std::string_view setting, const Names& variables,
                             std::string_view scheme = "https") const;
  /// The path in `variable`, or else `fallback` below the home folder.
  std::string path(std::string_view variable, std::string_view fallback) const;

  ClientOptions client_options() const;
  /// The address in `variable`, or else `standard`, unless $MDSIO_NO_METADATA forbids that.
  std::optional<Url> metadata_service(std::string_view variable, std::string_view standard) const;

  const Settings& settings() const { return settings_; }
  const Settings& environment() const { return environment_; }
  bool has_callback() const { return static_cast<bool>(callback_); }
  /// Calls the credentials callback, and checks the names in its answer.
  Settings call_back() const;

 private:
  std::string scheme_;
  Names secret_;
  Settings settings_;
  Settings environment_;
  std::function<Settings()> callback_;
};

/// Whether the user guarantees one writer at a time, by the setting or $MDSIO_SINGLE_WRITER.
bool is_single_writer(const StorageOptions& options);

/// `text` as the address of a service. `source` names it in an error.
Url parse_address(const std::string& text, std::string_view source,
                  std::string_view scheme = "https");

}  // namespace mdsio::net
