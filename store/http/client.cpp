#include "store/http/client.h"

#include <algorithm>
#include <sstream>

#include <mdsio/warning.h>

#include "base/random.h"
#include "base/text.h"
#include "store/access.h"
#include "store/http/dates.h"

namespace mdsio::net {
namespace {

using Clock = std::chrono::steady_clock;
using Failure = TransferResult::Failure;

constexpr unsigned kMaxRedirects = 10;
constexpr unsigned kMaxImmediateRetries = 3;
constexpr Milliseconds kFirstBackoff{25};
constexpr Milliseconds kMaxBackoff{15'000};
// Hugging Face counts requests in windows of five minutes.
constexpr std::chrono::seconds kMaxRetryAfter{300};

constexpr std::chrono::seconds kFirstNotice{5}, kBetweenNotices{60};

bool is_transient(int status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool is_redirect(const Response& response) {
  const int status = response.status;
  return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
         response.headers.contains("location");
}

Milliseconds retry_after(const Response& response) {
  std::string value = response.header("retry-after");
  // RateLimit: "resolvers";r=0;t=120
  if (const std::string limit = response.header("ratelimit");
      value.empty() && response.status == 429 && limit.find(";t=") != std::string::npos) {
    std::string_view rest = std::string_view(limit).substr(limit.find(";t=") + 3);
    value = take_until(rest, ';');
  }
  if (const auto seconds = parse_unsigned(value)) {
    return std::chrono::seconds(std::min<std::uint64_t>(*seconds, kMaxRetryAfter.count()));
  }
  const auto time = parse_time(value);
  return time ? std::clamp<Milliseconds>(*time - now(), {}, kMaxRetryAfter) : Milliseconds();
}

// Exponential backoff with jitter. random_token() differs between forked workers, unlike a PRNG.
Milliseconds backoff(unsigned failures) {
  const Milliseconds full = std::min(kFirstBackoff * (1 << std::min(failures, 16U)), kMaxBackoff);
  return full / 2 + full * std::stoi(random_token(2), nullptr, 16) / 512;
}

std::string in_seconds(Milliseconds time) {
  return (std::ostringstream() << static_cast<double>(time.count()) / 1000 << " s").str();
}

[[noreturn]] void fail(const Call& call, std::string_view cause) {
  throw StoreError(cat(call.subject, ": ", cause));
}

struct Attempt : TransferResult {
  RetryDecision decision = RetryDecision::kByStatus;
  std::string host;
  bool reads = false;
};

// Follows redirects. libcurl's own handling would send our headers, with tokens, to any host.
Procedure<Attempt> follow(const Call& call, const Route& route, Milliseconds stall_timeout) {
  Request plain = call.make();
  const std::string first_origin = plain.url.origin();
  const bool reads = plain.method == "GET" || plain.method == "HEAD";
  bool same_origin = true;
  for (unsigned hop = 0; hop <= kMaxRedirects; ++hop) {
    Request request = plain;
    if (same_origin && call.sign && !request.presigned) {
      request = co_await call.sign(plain);
    }
    Attempt attempt;
    const Step send{Step::Send{request, route, stall_timeout, call.receiver, attempt}};
    co_await send;
    attempt.host = request.url.host;
    attempt.reads = reads;
    if (attempt.failure != Failure::kNone) co_return attempt;
    if (same_origin && call.decide_retry) {
      attempt.decision = co_await call.decide_retry(request, attempt.response);
    }
    if (attempt.decision != RetryDecision::kByStatus || !is_redirect(attempt.response)) {
      co_return attempt;
    }

    const auto next = plain.url.resolve(attempt.response.header("location"));
    if (!next) fail(call, cat(attempt.host, " redirects to something that is no HTTP URL"));
    if (plain.url.scheme == "https" && next->scheme != "https") {
      fail(call, cat(attempt.host, " redirects from HTTPS to plain HTTP, which is not followed"));
    }
    same_origin = same_origin && next->origin() == first_origin;
    if (!reads && (!same_origin || attempt.response.status < 307)) {
      fail(call, cat(attempt.host, " redirects the write to ", next->origin(),
                     ", which is not followed; check the endpoint"));
    }
    plain.url = *next;
  }
  fail(call, "too many redirects");
}

}  // namespace

Client::Instant Client::note_failure() const {
  Instant since = Instant::max();
  const Instant now = Clock::now();
  return down_since_.compare_exchange_strong(since, now) ? now : since;
}

// Hundreds of calls may be failing together.
bool Client::is_notice_due(Instant failing_since, Instant next_attempt) const {
  Instant last = warned_at_;
  const Instant now = Clock::now();
  return next_attempt - failing_since >= kFirstNotice && now >= last + kBetweenNotices &&
         warned_at_.compare_exchange_strong(last, now);
}

Procedure<Response> Client::send(const Call& call) const {
  const auto progress = [&] { return call.receiver != nullptr ? call.receiver->progress() : 0; };
  unsigned failures = 0;
  unsigned immediate_retries = 0;
  Milliseconds stalled_for{0};
  Instant failing_since = Instant::max();
  for (unsigned attempts = 1;; ++attempts) {
    // A stall is usually one bad connection, so the first attempt gets only a third of the timeout.
    const bool split = (stalled_for == Milliseconds(0) && failures < options_.retries) ||
                       stalled_for >= options_.timeout;
    const Milliseconds stall_timeout =
        std::max(split ? options_.timeout / 3 : options_.timeout - stalled_for, Milliseconds(1));
    const std::uint64_t before = progress();
    const Instant begun = Clock::now();
    Attempt attempt = co_await follow(call, options_.route, stall_timeout);
    Response& response = attempt.response;
    response.attempts = attempts;
    if (response.status != 0) reached_ = true;
    if (response.ok()) has_succeeded_ = true;
    const bool is_answered = attempt.failure == Failure::kNone;
    const bool is_stalled = attempt.failure == Failure::kStalled;
    const bool progressed = progress() > before;
    if (progressed) {
      failures = immediate_retries = 0;
      down_since_ = failing_since = Instant::max();
    }
    if (progressed || is_answered) stalled_for = {};

    bool last = failures >= options_.retries;
    if (is_answered) {
      if (attempt.decision == RetryDecision::kRetryNow &&
          immediate_retries++ < kMaxImmediateRetries) {
        continue;
      }
      if (attempt.decision != RetryDecision::kRetry && !is_transient(response.status)) {
        down_since_ = Instant::max();
        co_return std::move(response);
      }
      attempt.cause = cat("HTTP ", response.status);
    } else if (is_stalled) {
      stalled_for += stall_timeout;
      last = last || stalled_for >= options_.timeout;
      attempt.cause =
          cat("timed out: no progress from ", attempt.host, " for ", in_seconds(stalled_for));
    } else if (attempt.failure == Failure::kUnreachable && !reached_) {
      last = last || failures >= options_.retries_to_connect;
    }
    failing_since = std::min(failing_since, note_failure());
    const bool outlasts = attempt.reads && options_.outage_timeout > Milliseconds(0) &&
                          (has_succeeded_ || options_.expects_server);
    // The last attempt begins after the outage timeout, so that any shorter outage is outlasted.
    if (outlasts && begun - failing_since < options_.outage_timeout) last = false;
    if (last && is_answered) co_return std::move(response);
    if (last || attempt.failure == Failure::kPermanent) {
      fail(call, attempt.cause + after_attempts(attempts));
    }
    if (progressed) continue;

    const Milliseconds pause =
        is_stalled ? Milliseconds(0) : retry_after(response) + backoff(failures);
    if (is_notice_due(is_stalled ? std::min(failing_since, begun) : failing_since,
                      Clock::now() + pause)) {
      const std::string notice =
          cat(call.subject, ": ", attempt.cause, ". Trying again",
              outlasts ? cat(" until the store has failed for ",
                             in_seconds(options_.outage_timeout), " (outage_timeout)")
                       : "");
      const Step tell{Step::Work([&] { warn(notice); })};
      co_await tell;
    }
    if (!is_stalled) {
      const Step sleep{pause};
      co_await sleep;
    }
    ++failures;
  }
}

std::string after_attempts(unsigned attempts) {
  return attempts > 1 ? cat(" (after ", attempts, " attempts)") : "";
}

}  // namespace mdsio::net
