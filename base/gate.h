// Lets other threads use an object until its owner closes the gate. Thread-safe.
#pragma once

#include <mutex>
#include <stop_token>

#include "base/wait.h"

namespace mdsio {

class Gate {
 public:
  /// Calls `work`, one at a time, unless the gate is closed. Returns whether it did.
  template <class Work>
  bool run(const Work& work) {
    const std::lock_guard lock(mutex_);
    if (is_closed()) return false;
    work();
    return true;
  }

  /// Waits for the work that is running, if any. So it is not for that work to call.
  void close() {
    stop_.request_stop();
    if (std::unique_lock(mutex_, std::try_to_lock).owns_lock()) return;
    // The work may be waiting for the host's lock.
    blocking([this] { const std::lock_guard lock(mutex_); });
  }

  bool is_closed() const { return stop_.stop_requested(); }
  /// For a StopScope, so that close() interrupts the work's waits.
  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::mutex mutex_;
  std::stop_source stop_;
};

}  // namespace mdsio
