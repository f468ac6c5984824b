// Requests that last through faults: retries, time-outs and redirects. Thread-safe.
#pragma once

#include <atomic>

#include "store/http/transfer.h"

namespace mdsio::net {

struct ClientOptions {
  Route route;
  /// How long a call may go without progress. A stalled request is sent once more within it.
  Milliseconds timeout{60'000};
  /// In a row without progress. The waits between ten add up to about 20 seconds.
  unsigned retries = 10;
  /// Fewer while the server has never answered, because then the address is likely wrong.
  unsigned retries_to_connect = 4;
};

enum class Verdict {
  kUsual,  ///< The status decides.
  kFinal,  ///< No redirect, whatever it looks like.
  kRetry,  ///< A passing fault.
  kAgain,  ///< The cause is mended: make the request anew, at once.
};

struct Call {
  /// Opens each message: "s3://b/k: cannot read".
  std::string subject;
  /// Called for every attempt.
  std::function<Request()> make;
  /// Adds credentials. Like `judge`, it is not called once a redirect has left the first origin.
  std::function<void(Request&)> sign;
  std::function<Verdict(const Request&, const Response&)> judge;
  Receiver* receiver = nullptr;
};

class Client {
 public:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}
  const ClientOptions& options() const { return options_; }

  /// The last reply, whatever its status. Throws StoreError if there was none.
  Response send(const Call& call) const;

 private:
  ClientOptions options_;
  mutable std::atomic<bool> reached_ = false;
};

/// " (after 3 attempts)", or nothing for one.
std::string after_attempts(unsigned attempts);

}  // namespace mdsio::net
