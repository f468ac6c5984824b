// A wait for credentials that ends, and says after some seconds what it waits for. Not thread-safe.
#pragma once

#include <mdsio/warning.h>

#include "base/slow_wait.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio::net {

class BoundedWait {
 public:
  using Clock = std::chrono::steady_clock;

  BoundedWait(std::string what, Clock::time_point end) : what_(std::move(what)), end_(end) {}

  /// Call it before each pause, with no mutex held. Throws what check_interrupt() throws.
  bool may_go_on() {
    check_interrupt();
    if (Clock::now() >= end_) return false;
    if (wait_.is_notice_due()) warn(cat("waiting for ", what_));
    return true;
  }

 private:
  std::string what_;
  Clock::time_point end_;
  SlowWait wait_{std::chrono::seconds(5)};
};

}  // namespace mdsio::net
