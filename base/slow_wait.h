// Times a wait for somebody else, so that the user is told of a long one. Not thread-safe.
#pragma once

#include <chrono>
#include <utility>

namespace mdsio {

/// A wait that has no time-out of its own fails after this long without progress. File servers that
/// fail over are back well within it.
inline constexpr std::chrono::minutes kLongestWait{30};

inline constexpr std::chrono::seconds kNoticeAfter{10};

class SlowWait {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SlowWait(Clock::duration notice_after = kNoticeAfter) : notice_after_(notice_after) {}

  /// Call it when the wait begins anew, or what it waits for has moved.
  void restart() { since_ = Clock::now(); }
  std::chrono::seconds elapsed() const {
    return std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - since_);
  }
  /// True only once.
  bool is_notice_due() {
    return Clock::now() - since_ >= notice_after_ && !std::exchange(has_noticed_, true);
  }

 private:
  Clock::duration notice_after_;
  Clock::time_point since_ = Clock::now();
  bool has_noticed_ = false;
};

}  // namespace mdsio
