// The shards that this process has open. Each stays open while somebody holds a handle on it, and
// some stay for a while after. Thread-safe, but of no use in the child of a fork.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "reader/cache/shard_opener.h"

namespace mdsio {

class ShardCache {
  struct Entry;

 public:
  using ShardHandle = std::shared_ptr<Entry>;

  ShardCache(std::shared_ptr<const ShardTable> table, std::shared_ptr<ReadStats> stats)
      : table_(table), opener_(std::move(table), std::move(stats)) {}

  const ShardTable& table() const { return *table_; }
  ReadStats& stats() const { return *opener_.stats(); }
  const std::shared_ptr<BufferPool>& buffers() const { return opener_.buffers(); }

  /// Opens nothing.
  ShardHandle handle(std::uint32_t shard);
  /// The shard's data if it is open and complete; else null.
  std::shared_ptr<ShardData> find_complete(const ShardHandle& handle, const AccessHint& hint);

  /// Opens the shard if necessary, and runs `work` on it. Retries if the disk cache failed, or if
  /// the file is gone and has a successor. False if there was no room for a prefetch.
  bool use(const ShardHandle& handle, AccessHint hint,
           const std::function<void(const OpenedShard&)>& work);

 private:
  struct Idle {
    ShardHandle handle;
    std::shared_ptr<ShardData> data;
  };
  struct Entry {
    std::uint32_t shard = 0;
    std::shared_ptr<ShardData> data;
    std::weak_ptr<ShardData> over_limit;
    bool is_opening = false;
    std::optional<std::list<Idle>::iterator> idle;
  };

  OpenedShard open(const ShardHandle& handle, const AccessHint& hint);
  void forget(const ShardHandle& handle, const std::shared_ptr<ShardData>& data);
  void free_idle();
  // These need the lock. They move released shards to `dropped`, to be freed without it.
  void keep_idle(const ShardHandle& handle, const std::shared_ptr<ShardData>& data,
                 std::list<Idle>& dropped);
  void drop_idle(Entry& entry, std::list<Idle>& dropped);
  std::uint64_t& idle_bytes(const ShardData& data) {
    return idle_bytes_[static_cast<std::size_t>(data.placement())];
  }

  std::shared_ptr<const ShardTable> table_;
  ShardOpener opener_;

  std::mutex mutex_;
  std::condition_variable opened_;
  std::unordered_map<std::uint32_t, std::weak_ptr<Entry>> entries_;
  std::size_t sweep_at_ = 0;
  std::list<Idle> idle_;  // The most recently used last.
  std::uint64_t idle_bytes_[3] = {};
};

}  // namespace mdsio
