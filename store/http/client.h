// An HTTP client with retries, timeouts and redirects. Thread-safe.
#pragma once

#include <atomic>

#include "store/http/procedure.h"

namespace mdsio::net {

struct ClientOptions {
  Route route;
  /// How long a call may go without progress. A stalled request is sent once more within it.
  Milliseconds timeout{60'000};
  /// Consecutive retries without progress. The waits for ten add up to about 20 seconds.
  unsigned retries = 10;
  /// The lower limit for a server that has never answered, whose address is probably wrong.
  unsigned retries_to_connect = 4;
  /// A read goes on past those limits until the server has been failing for this long.
  Milliseconds outage_timeout{0};
  /// Whether that holds before the server's first success, when a wrong address looks the same.
  bool expects_server = false;
};

enum class RetryDecision {
  kByStatus,  ///< The HTTP status decides.
  kFinal,     ///< Return the reply, even if it looks like a redirect.
  kRetry,     ///< A transient error: retry after a backoff.
  kRetryNow,  ///< The cause is fixed: rebuild the request and retry at once.
};

struct Call {
  /// The prefix of error messages: "s3://b/k: cannot read".
  std::string subject;
  /// Called for every attempt. It may be on the event loop, so it must not wait.
  std::function<Request()> make;
  /// Adds credentials. Like `decide_retry`, it is not called once a redirect has left the first
  /// origin.
  std::function<Procedure<Request>(const Request&)> sign;
  std::function<Procedure<RetryDecision>(const Request&, const Response&)> decide_retry;
  Receiver* receiver = nullptr;
};

class Client {
 public:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}
  const ClientOptions& options() const { return options_; }

  /// Returns the last reply, whatever its status. Throws StoreError if there was none.
  Procedure<Response> send(const Call& call) const;

 private:
  using Instant = std::chrono::steady_clock::time_point;

  Instant note_failure() const;
  bool is_notice_due(Instant failing_since, Instant next_attempt) const;

  ClientOptions options_;
  mutable std::atomic<bool> reached_ = false, has_succeeded_ = false;
  // The first failure of any call since the last success, and the last warning.
  mutable std::atomic<Instant> down_since_ = Instant::max(), warned_at_ = Instant::min();
};

/// " (after 3 attempts)", or nothing for one.
std::string after_attempts(unsigned attempts);

}  // namespace mdsio::net
