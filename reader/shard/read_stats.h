// The live form of ReadCounters. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>

#include <mdsio/counters.h>

namespace mdsio {

struct ReadStats {
  std::atomic<std::uint64_t> bytes_fetched = 0;
  std::atomic<std::uint64_t> requests = 0;
  std::atomic<std::uint64_t> cache_hits = 0;
  std::atomic<std::uint64_t> cache_misses = 0;
  std::atomic<std::uint64_t> evictions = 0;
  std::atomic<std::uint64_t> bytes_decoded = 0;
  std::atomic<std::int64_t> wait_nanoseconds = 0;

  void add_wait_since(std::chrono::steady_clock::time_point start) {
    wait_nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  ReadCounters read() const {
    return {.bytes_fetched = bytes_fetched,
            .requests = requests,
            .cache_hits = cache_hits,
            .cache_misses = cache_misses,
            .evictions = evictions,
            .bytes_decoded = bytes_decoded,
            .wait_seconds = static_cast<double>(wait_nanoseconds) * 1e-9};
  }
};

}  // namespace mdsio
