// The shards that this process has open for one snapshot of a dataset. Each stays open while
// somebody holds a handle on it. Thread-safe, but of no use in the child of a fork.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "reader/cache/open_shard.h"
#include "reader/cache/shard_table.h"
#include "reader/shard/buffer_pool.h"
#include "reader/shard/index_watch.h"

namespace mdsio {

/// What all snapshots of a dataset share in one process, so that a refresh keeps what is open.
struct DatasetResources {
  ~DatasetResources();

  const std::shared_ptr<ReadStats> stats = std::make_shared<ReadStats>();
  const std::shared_ptr<BufferPool> buffers = std::make_shared<BufferPool>();
  std::atomic_flag warned_of_cache, warned_of_checks;

  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t changes = 0;
  std::unordered_map<std::string, std::weak_ptr<ShardState>> shards;  ///< By their files.
  std::size_t sweep_at = 0;
};

class ShardCache {
 public:
  ShardCache(std::shared_ptr<const ShardTable> table, std::shared_ptr<DatasetResources> resources);

  const ShardTable& table() const { return *table_; }
  ReadStats& stats() const { return *resources_->stats; }
  const std::shared_ptr<BufferPool>& buffers() const { return resources_->buffers; }

  /// Opens nothing.
  ShardHandle handle(std::uint32_t shard);
  /// The file of a shard, or of its `successor`.
  ShardFile file_of(std::uint32_t shard, const std::optional<ShardEntry>& successor) const;
  std::filesystem::path path_of(std::uint32_t shard, const CacheKey& key) const {
    return table_->stream_of(shard).cache / key.name();
  }
  /// IndexWatch::confirm().
  void confirm(std::uint32_t shard, const IndexWatch::Sighting& seen);

  /// Guards the states of all shards.
  std::unique_lock<std::mutex> lock() const { return std::unique_lock(resources_->mutex); }
  /// Counts the times that some work has ended, and wakes those who wait for that.
  void signal() const;
  std::uint64_t changes() const;
  /// Waits until there are other changes than `seen`, or for `longest`. Can be interrupted.
  void wait(std::uint64_t seen, std::chrono::milliseconds longest) const;

  /// Calls `attempt` until it returns true: after each signal, and now and then, since other
  /// processes give none.
  void poll(const std::function<bool()>& attempt) const;

  /// Counts a shard as a hit or a miss, if this is the first time that the cache is asked for it.
  void count_lookup(const ShardHandle& handle, bool is_hit) const;
  /// MemoryBudget::keep_idle().
  void keep_idle(const ShardHandle& handle, const std::shared_ptr<LoadedPiece>& piece) const;

  /// Each of these warns once for a dataset.
  void warn_of_cache(std::string_view cause) const;
  void warn_of_unchecked(std::uint32_t shard) const;

 private:
  std::shared_ptr<const ShardTable> table_;
  std::shared_ptr<DatasetResources> resources_;
  std::deque<IndexWatch> watches_;  // One for each stream.
  std::unordered_map<std::uint32_t, std::weak_ptr<ShardState>> by_number_;
  std::size_t sweep_at_ = 0;
};

}  // namespace mdsio
