#include "reader/cache/memory_budget.h"

#include <algorithm>
#include <vector>

#include "base/fork.h"

namespace mdsio {
namespace {

// An eighth of the mappings that Linux allows a process by default.
constexpr std::size_t kMaxIdlePieces = 8192;

}  // namespace

MemoryBudget& MemoryBudget::get() { return process_singleton<MemoryBudget>(); }

std::shared_ptr<void> MemoryBudget::reserve(std::uint64_t bytes, std::uint64_t limit) {
  const bool fits = reserved_.fetch_add(bytes) + bytes <= limit;
  const std::shared_ptr<void> reservation(this, [this, bytes](void*) { reserved_ -= bytes; });
  return fits ? reservation : nullptr;
}

void MemoryBudget::forget(const Idle& idle) {
  idle_bytes(*idle.piece) -= idle.piece->bytes.size();
  idle.piece->is_idle = false;
}

void MemoryBudget::keep_idle(const void* owner, std::shared_ptr<ShardState> shard,
                             std::shared_ptr<LoadedPiece> piece, std::uint64_t memory_limit,
                             std::uint64_t cache_limit) {
  using enum LoadedPiece::Home;
  const LoadedPiece::Home home = piece->home;
  const std::uint64_t unreserved = memory_limit - std::min(memory_limit, reserved_.load());
  const std::uint64_t limit =
      home == kInPlace ? UINT64_MAX
                       : std::min(kIdleBytes, home == kMemory ? unreserved : cache_limit);
  // A piece that is dropped from memory must be decoded again, so the newest stays, however large.
  if ((home == kCache && piece->bytes.size() > limit) || piece->is_idle.exchange(true)) return;

  std::vector<Idle> dropped;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  std::uint64_t& bytes = idle_bytes(*piece);
  bytes += piece->bytes.size();
  idle_.push_back({owner, std::move(shard), std::move(piece)});
  while (idle_.size() > kMaxIdlePieces || (bytes > limit && idle_.size() > 1)) {
    forget(dropped.emplace_back(std::move(idle_.front())));
    idle_.pop_front();
  }
}

void MemoryBudget::drop_idle(const void* owner) {
  std::vector<Idle> dropped;
  const std::lock_guard lock(mutex_);
  for (const Idle& idle : idle_) {
    if (idle.owner == owner) forget(dropped.emplace_back(idle));
  }
  std::erase_if(idle_, [&](const Idle& idle) { return idle.owner == owner; });
}

}  // namespace mdsio
