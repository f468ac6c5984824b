// HTTP URLs, and helpers to parse and encode text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mdsio::net {

using Pairs = std::vector<std::pair<std::string, std::string>>;

struct Url {
  std::string scheme;
  std::string login;  ///< "user:password", still encoded. Never part of text().
  std::string host;   ///< With the port, if there is one.
  std::string path;   ///< Encoded. Empty, or starts with "/".
  std::string query;  ///< Encoded, without the "?".

  /// Nothing unless `text` is an http or https URL.
  static std::optional<Url> parse(std::string_view text);
  /// Resolves a Location header relative to this URL.
  std::optional<Url> resolve(const std::string& location) const;

  /// This URL with "/" and the encoded `key` after its path.
  Url operator/(std::string_view key) const;
  /// This URL with more parameters, which are encoded here.
  Url with(const Pairs& parameters) const;
  /// Decoded.
  Pairs parameters() const;

  std::string origin() const { return scheme + "://" + host; }
  /// May hold a secret, in the query.
  std::string text() const;
};

/// Escapes all but letters, digits, "-._~" and the characters in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
std::string percent_decode(std::string_view text);
/// "a=1&b=2"
std::string encode_form(const Pairs& pairs);

std::string lower(std::string_view text);
std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");
/// Removes and returns the text before the first `separator`, or all of it. Drops the separator.
std::string_view take_until(std::string_view& text, char separator);
/// Nothing unless all of `text` is a number.
std::optional<std::uint64_t> parse_unsigned(std::string_view text);
/// Whether `text` could be one label of a host name, as a region or an account is.
bool is_label(std::string_view text);

}  // namespace mdsio::net
