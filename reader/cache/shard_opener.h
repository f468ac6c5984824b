// Decides where a shard's data lives, and makes it. Thread-safe.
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

/// So much of decompressed local shards stays in memory while nothing uses it.
inline constexpr std::uint64_t kIdleMemory = 512 << 20;

struct AccessHint {
  enum class Kind { kRandomAccess, kIteration, kPrefetch };
  Kind kind = Kind::kRandomAccess;
  std::size_t processes = 1;
  bool avoid_cache = false;
};

struct OpenedShard {
  std::shared_ptr<ShardData> data;  ///< Null if there was no room for a prefetch.
  /// There was no room anywhere, so the data is in memory past the limit and must not be kept.
  bool is_excess = false;
};

class ShardOpener {
 public:
  explicit ShardOpener(std::shared_ptr<const ShardTable> table) : table_(std::move(table)) {}

  /// `free_idle` lets go of the images that nothing uses.
  OpenedShard open(std::uint32_t shard, const AccessHint& hint,
                   const std::function<void()>& free_idle);

  /// Looks in the stream's present index for the shard that took over the samples of `missing`,
  /// to be opened from now on. False if there is none.
  bool relocate(std::uint32_t shard, const std::string& missing);
  /// The shard's entry, or that of its successor.
  ShardEntry entry_of(std::uint32_t shard) const;

  /// Tells the user, once, that the cache is not doing its job.
  void report(const CacheError& error);

  const std::shared_ptr<ReadStats>& stats() const { return stats_; }
  const std::shared_ptr<BufferPool>& buffers() const { return buffers_; }

 private:
  ShardFile origin_of(std::uint32_t shard) const;
  std::shared_ptr<ShardData> in_memory(const ShardFile& origin, std::uint64_t limit);
  std::shared_ptr<ShardData> in_cache(std::uint32_t shard, const ShardFile& origin);
  std::shared_ptr<ShardData> wait_for_cache(std::uint32_t shard, const ShardFile& origin);
  std::string name_in_cache(std::uint32_t shard, const ShardFile& origin);

  std::shared_ptr<const ShardTable> table_;
  std::shared_ptr<ReadStats> stats_ = std::make_shared<ReadStats>();
  std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>();
  std::shared_ptr<std::atomic<std::uint64_t>> memory_used_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::atomic<bool> cache_failed_ = false, reported_fault_ = false, reported_excess_ = false;

  mutable std::mutex mutex_;
  // The earlier ones stay, so that a schema lives as long as the reader.
  std::map<std::uint32_t, std::vector<ShardEntry>> successors_;
  std::map<std::uint32_t, std::string> names_;  // Those that cost a request.
  std::chrono::steady_clock::time_point next_wait_;
};

}  // namespace mdsio
