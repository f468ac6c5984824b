// Holds the shards of an iteration's read_ahead open, and completes them on its own threads, the
// soonest first. It reports no error: whoever needs the shard meets it again. Thread-safe.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/executor.h"
#include "reader/cache/shard_cache.h"

namespace mdsio {

class Prefetcher {
 public:
  Prefetcher(ShardCache& shards, std::size_t processes);

  /// Lets go of the shards that are not in `read_ahead`.
  void follow(ReadAhead read_ahead);
  /// Until this is called, shards are only held.
  void begin();

 private:
  struct Held {
    ShardCache::ShardHandle handle;
    bool is_begun = false;
  };
  // Downloads wait and decompression works, so each kind has its own number of threads.
  struct Lane {
    std::size_t threads = 0, threads_each = 1, running = 0;
    std::deque<std::uint32_t> queue;
    std::unique_ptr<TaskGroup> pool;
  };

  void plan();
  void start(Lane& lane);
  void drain(Lane& lane);

  ShardCache& shards_;
  const AccessHint hint_;

  std::mutex mutex_;
  ReadAhead read_ahead_;
  std::unordered_map<std::uint32_t, Held> held_;
  bool has_begun_ = false;
  std::optional<std::chrono::steady_clock::time_point> retry_at_;  // After finding no room.
  Lane local_, remote_;  // Last, so that their threads end first.
};

}  // namespace mdsio
