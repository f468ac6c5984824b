// Asks a cloud's metadata service, which this machine may not have, or not yet. Thread-safe.
#pragma once

#include "store/remote/config.h"

namespace mdsio::net {

/// The service gave no reply, or one that means "later".
class MetadataUnavailable : public StoreError {
 public:
  MetadataUnavailable(const std::string& message, std::chrono::steady_clock::time_point end)
      : StoreError(message), retry_until(end) {}

  /// Until then it may be starting, as in a new pod. In the past if nothing says that it exists.
  std::chrono::steady_clock::time_point retry_until;
};

enum class Cloud { kAmazon, kAzure, kGoogle };

class MetadataService {
 public:
  /// `is_named` says that the environment gives its address, so it is known to exist.
  MetadataService(const Config& config, Cloud cloud, bool is_named)
      : timeout_(config.client_options().timeout), cloud_(cloud), is_named_(is_named) {}

  /// One attempt. Returns a success or a refusal, or throws MetadataUnavailable.
  Response ask(const Request& request) const;
  /// The same, but returns nothing if the service connects and then says nothing for `limit`.
  std::optional<Response> try_ask(const Request& request, Milliseconds limit) const;
  /// Throws MetadataUnavailable, for a service that exists.
  [[noreturn]] void fail(const Url& url, std::string_view cause) const;

 private:
  bool is_expected() const;

  Milliseconds timeout_;
  Cloud cloud_;
  bool is_named_;
};

/// Says that the service at `url` has given credentials, so its next failure is a new one.
void note_metadata_success(const Url& url);

}  // namespace mdsio::net
