// Decides where a shard's bytes go, and creates its ShardData. Thread-safe.
//
//   an uncompressed local shard   is mapped in place
//   a compressed local shard      goes into memory if this process alone reads it, else the cache
//   a remote shard                goes into the cache, unless `local` has a good copy of it
//
// Where the first choice has no room, the other is tried.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "reader/cache/shard_table.h"
#include "reader/shard/buffer_pool.h"
#include "reader/shard/shard_data.h"

namespace mdsio {

/// How many bytes of decompressed local shards may stay in memory while unused.
inline constexpr std::uint64_t kIdleMemory = 512 << 20;

/// Why a shard is opened. It decides where the shard goes, and how long it is kept.
struct AccessHint {
  enum class Kind { kRandomAccess, kIteration, kPrefetch };
  Kind kind = Kind::kRandomAccess;
  std::size_t processes = 1;  ///< How many on this machine read the same shards.
  bool whole_shard = false;   ///< Wait for all of the shard, not only for the samples' pieces.
  bool avoid_cache = false;
};

struct OpenedShard {
  std::shared_ptr<ShardData> data;  ///< Null if there was no room for a prefetch.
  /// There was no room anywhere, so the data is in memory past the limit and must not be kept.
  bool is_over_limit = false;
};

class ShardOpener {
 public:
  ShardOpener(std::shared_ptr<const ShardTable> table, std::shared_ptr<ReadStats> stats)
      : table_(std::move(table)), stats_(std::move(stats)) {}

  /// `free_idle` closes the shards that nothing uses.
  OpenedShard open(std::uint32_t shard, const AccessHint& hint,
                   const std::function<void()>& free_idle);

  /// Looks in the stream's current index for the successor of the file `missing`: the shard that
  /// took over its samples when an append filled it. From now on that one is opened. False if there
  /// is none.
  bool relocate(std::uint32_t shard, const std::string& missing);
  /// The shard's entry, or that of its successor.
  ShardEntry entry_of(std::uint32_t shard) const;

  /// Tells the user, once, that the cache cannot be used.
  void report(const CacheError& error);

  const std::shared_ptr<ReadStats>& stats() const { return stats_; }
  const std::shared_ptr<BufferPool>& buffers() const { return buffers_; }

 private:
  ShardFile file_of(std::uint32_t shard) const;
  std::shared_ptr<ShardData> in_memory(const ShardFile& file, std::uint64_t limit);
  std::shared_ptr<ShardData> in_cache(std::uint32_t shard, const ShardFile& file);
  std::shared_ptr<ShardData> wait_for_cache(std::uint32_t shard, const ShardFile& file);
  std::string name_in_cache(std::uint32_t shard, const ShardFile& file);

  std::shared_ptr<const ShardTable> table_;
  std::shared_ptr<ReadStats> stats_;
  std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>();
  std::shared_ptr<std::atomic<std::uint64_t>> memory_used_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::atomic<bool> cache_failed_ = false, reported_error_ = false, reported_over_limit_ = false;

  mutable std::mutex mutex_;
  // A replaced successor is kept, because samples may still point to its schema.
  std::map<std::uint32_t, std::vector<ShardEntry>> successors_;
  std::map<std::uint32_t, std::string> names_;  // Cache names that took a request to find.
  std::chrono::steady_clock::time_point next_wait_;
};

}  // namespace mdsio
