// Keeps the shards of an iteration's ReadAhead open, and fetches them in the order of their use.
// Errors are not reported here; the reader that needs the shard retries and throws. Thread-safe.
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
  Prefetcher(ShardCache& cache, std::size_t processes);

  /// Releases the shards that are not in `read_ahead`.
  void follow(ReadAhead read_ahead);
  /// Starts fetching. Until then, shards are only kept open.
  void begin();

 private:
  struct Held {
    ShardCache::ShardHandle handle;
    bool is_begun = false;
  };
  // Downloads wait for the network and decompression needs a core, so each kind has its own number
  // of threads.
  struct Backlog {
    std::size_t threads = 0, threads_each = 1, running = 0;
    std::deque<std::uint32_t> queue;
    std::unique_ptr<TaskGroup> group;
  };

  void schedule();
  void start(Backlog& backlog);
  void drain(Backlog& backlog);

  ShardCache& cache_;
  const AccessHint hint_;

  std::mutex mutex_;
  ReadAhead read_ahead_;
  std::unordered_map<std::uint32_t, Held> held_;
  bool has_begun_ = false;
  std::optional<std::chrono::steady_clock::time_point> retry_at_;  // After finding no room.
  Backlog local_, remote_;  // Last, so that their threads end first.
};

}  // namespace mdsio
