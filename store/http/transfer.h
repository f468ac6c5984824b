// One request and its reply, on libcurl: no retries and no redirects. Thread-safe.
#pragma once

#include <chrono>

#include "store/http/message.h"

namespace mdsio::net {

using Milliseconds = std::chrono::milliseconds;

struct Route {
  /// The certificates that TLS trusts. If both are empty, those of the system.
  std::string ca_file;
  std::string ca_folder;
  /// Ignores $https_proxy and the other proxy variables.
  bool direct = false;
  /// With zero, only the stall timeout limits the time to connect.
  Milliseconds connect_limit{0};
};

struct TransferResult {
  enum class Failure { kNone, kUnreachable, kBroken, kStalled, kPermanent };
  Failure failure = Failure::kNone;
  std::string cause;
  Response response;
};

/// Gives up after `stall_timeout` without progress; time spent in `receiver` does not count.
/// Throws what `receiver`, the request's payload or check_interrupt() throws.
TransferResult transfer(const Request& request, const Route& route, Milliseconds stall_timeout,
                        Receiver* receiver);

}  // namespace mdsio::net
