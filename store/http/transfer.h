// One request and its reply, on libcurl: no retries and no redirects. Thread-safe.
#pragma once

#include <chrono>

#include "store/http/message.h"

namespace mdsio::net {

using Milliseconds = std::chrono::milliseconds;

struct Route {
  /// Whom TLS trusts. Both empty: the system's certificates.
  std::string ca_file;
  std::string ca_folder;
  /// Ignores $https_proxy and its kin.
  bool direct = false;
  /// Zero leaves connecting to the limit on stalls.
  Milliseconds connect_limit{0};
};

struct Outcome {
  enum class Fault { kNone, kUnreachable, kBroken, kStalled, kLasting };
  Fault fault = Fault::kNone;
  std::string cause;
  Response response;
};

/// Gives up when nothing has moved for `patience`; time spent in `receiver` does not count.
/// Throws what `receiver`, the request's payload or check_interrupt() throws.
Outcome transfer(const Request& request, const Route& route, Milliseconds patience,
                 Receiver* receiver);

}  // namespace mdsio::net
