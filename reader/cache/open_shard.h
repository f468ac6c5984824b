// What a process knows and holds of one shard. ShardCache::lock() guards all that is neither
// constant nor atomic.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "reader/cache/cache_key.h"
#include "reader/cache/disk_cache.h"
#include "reader/shard/shard_layout.h"

namespace mdsio {

/// A piece, for as long as somebody holds it. It is made before it is loaded, so that whoever loads
/// it knows that it is wanted. Once it is ready, it has been checked and never changes.
struct LoadedPiece {
  enum class Home { kMemory, kCache, kInPlace };

  bool is_ready() const { return ready.load(std::memory_order_acquire); }

  std::atomic<bool> ready = false;
  Bytes bytes;
  Home home = Home::kMemory;
  std::shared_ptr<const ShardConfig> config;
  /// One of these keeps the bytes alive.
  std::shared_ptr<const void> memory;
  std::optional<CachedFile> cached;
  std::shared_ptr<void> reservation;  ///< Of the MemoryBudget, if the cache had no room for it.
  std::atomic<bool> is_idle = false;
};

/// Whether somebody is at work on a piece, or on opening a shard.
struct WorkState {
  bool is_busy = false;  ///< In this process.
  /// Set while another process has the claim.
  std::optional<std::chrono::steady_clock::time_point> claimed_since;
  std::chrono::steady_clock::time_point retry_at;
};

struct OpenShard {
  struct Slot : WorkState {
    std::weak_ptr<LoadedPiece> piece;
    /// The time of the cached file that has passed its check here.
    std::atomic<std::int64_t> checked_file = 0;
    std::atomic<std::uint32_t> sliced_reads = 0;
  };

  OpenShard(ShardLayout shard_layout, const ShardId& shard_id)
      : layout(std::move(shard_layout)), id(shard_id), slots(layout.pieces().size()) {}

  CacheKey key(std::uint32_t piece, CacheKey::Form form = CacheKey::Form::kRaw) const {
    return {id, layout.kind() == ShardLayout::Kind::kWhole ? CacheKey::kWhole : piece, form};
  }

  const ShardLayout layout;
  const ShardId id;
  std::vector<Slot> slots;
  /// The one piece of a shard that is in place, or that arrived whole when it was opened.
  std::shared_ptr<LoadedPiece> only_piece;
  /// An empty piece, which keeps the shard open between reads by slices.
  const std::shared_ptr<LoadedPiece> anchor = std::make_shared<LoadedPiece>();
  /// Whether the shard has been opened anew: whole, or as its successor.
  std::atomic<bool> is_replaced = false;
  mutable std::atomic<bool> has_matched_hash = false;
};

struct ShardState {
  std::shared_ptr<OpenShard> open;
  WorkState opening;
  /// These two are learnt while opening.
  std::optional<ShardFile> file;
  std::optional<ShardId> id;
  /// The shard that took over its samples when an append filled it.
  std::optional<ShardEntry> successor;
  bool as_whole = false;  ///< After a piece has failed; the whole file may still be good.
  std::atomic<bool> is_counted = false;  ///< As a hit or a miss.
  std::atomic<std::uint64_t> failures = 0;
  std::exception_ptr error;  ///< The latest.
};

/// Keeps a shard open.
struct ShardHandle {
  std::uint32_t number = 0;
  std::shared_ptr<ShardState> state;
};

}  // namespace mdsio
