// Adds up the work of several threads for a caller's on_progress. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

namespace mdsio {

class Progress {
 public:
  using Listener = std::function<void(std::uint64_t done, std::uint64_t total)>;

  Progress(std::uint64_t total, Listener listener)
      : total_(total), listener_(std::move(listener)) {}

  void add(std::uint64_t count) {
    if (!listener_) return;
    const std::lock_guard lock(mutex_);
    listener_(done_ += count, total_);
  }

 private:
  std::uint64_t total_;
  Listener listener_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
};

}  // namespace mdsio
