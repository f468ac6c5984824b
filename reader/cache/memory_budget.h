// The memory that all datasets of a process together may hold in pieces. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "reader/cache/open_shard.h"

namespace mdsio {

/// How many bytes of pieces may stay in memory, or mapped, while nothing uses them.
inline constexpr std::uint64_t kIdleBytes = 512 << 20;

class MemoryBudget {
 public:
  /// That of this process.
  static MemoryBudget& get();

  /// Null if all reservations would then pass `limit`. It ends with the last copy of the result.
  std::shared_ptr<void> reserve(std::uint64_t bytes, std::uint64_t limit);

  /// Keeps a piece and its shard open for a later read, in place of the oldest such pieces. Those
  /// in memory get what reservations leave of `memory_limit`, and those in the cache `cache_limit`.
  void keep_idle(const void* owner, std::shared_ptr<ShardState> shard,
                 std::shared_ptr<LoadedPiece> piece, std::uint64_t memory_limit,
                 std::uint64_t cache_limit);
  void drop_idle(const void* owner);

 private:
  struct Idle {
    const void* owner = nullptr;
    std::shared_ptr<ShardState> shard;
    std::shared_ptr<LoadedPiece> piece;
  };

  std::uint64_t& idle_bytes(const LoadedPiece& piece) {
    return idle_bytes_[static_cast<std::size_t>(piece.home)];
  }
  void forget(const Idle& idle);

  std::atomic<std::uint64_t> reserved_ = 0;
  std::mutex mutex_;
  std::deque<Idle> idle_;  // The oldest first.
  std::array<std::uint64_t, 3> idle_bytes_{};
};

}  // namespace mdsio
