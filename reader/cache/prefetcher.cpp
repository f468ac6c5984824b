#include "reader/cache/prefetcher.h"

#include <algorithm>

namespace mdsio {
namespace {

using Clock = std::chrono::steady_clock;

// A quarter of the mappings that Linux allows a process by default.
constexpr std::size_t kMaxHeld = 16384;
constexpr std::size_t kParallelShards = 8, kRequestsPerShard = 2;
constexpr std::chrono::milliseconds kRetryPause{50};

}  // namespace

Prefetcher::Prefetcher(Shelf& shelf, std::size_t processes)
    : shelf_(shelf), purpose_{.kind = Purpose::Kind::kPrefetch, .processes = processes} {
  local_.threads = std::clamp<std::size_t>(default_threads() / processes, 1, 16);
  remote_.threads = std::max<std::size_t>(kParallelShards / processes, 2);
  remote_.threads_each = kRequestsPerShard;
}

void Prefetcher::follow(Forecast forecast) {
  std::unordered_map<std::uint32_t, Held> before;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  const bool is_due = retry_at_ && Clock::now() >= *retry_at_;
  if (!is_due && forecast.current == forecast_.current && forecast.next == forecast_.next) return;
  forecast_ = std::move(forecast);
  before.swap(held_);
  for (const auto* shards : {&forecast_.current, &forecast_.next}) {
    for (const std::uint32_t shard : *shards) {
      if (held_.size() == kMaxHeld) break;
      if (auto kept = before.extract(shard)) {
        held_.insert(std::move(kept));
      } else {
        held_.try_emplace(shard, Held{shelf_.lease(shard)});
      }
    }
  }
  if (has_begun_) plan();
}

void Prefetcher::begin() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_begun_, true)) plan();
}

void Prefetcher::plan() {
  const ShardTable& table = shelf_.table();
  retry_at_.reset();
  local_.queue.clear();
  remote_.queue.clear();
  // Reading more ahead than the page cache holds would only push out what is needed sooner.
  const std::uint64_t page_cache = 4 * table.memory_limit();
  std::uint64_t mapped = 0;
  for (const auto* shards : {&forecast_.current, &forecast_.next}) {
    for (const std::uint32_t shard : *shards) {
      const auto held = held_.find(shard);
      const ShardEntry& entry = table[shard];
      if (held == held_.end() || entry.samples == 0) continue;
      const bool remote = table.stream_of(shard).remote;
      const bool is_mapped = !remote && !entry.zip;
      if (is_mapped) mapped += entry.raw.bytes;
      if (is_mapped && mapped > page_cache) continue;
      if (!held->second.is_begun) (remote ? remote_ : local_).queue.push_back(shard);
    }
  }
  start(local_);
  start(remote_);
}

void Prefetcher::start(Lane& lane) {
  if (lane.queue.empty()) return;
  if (!lane.pool) lane.pool = std::make_unique<Pool>(lane.threads);
  for (; lane.running < lane.threads; ++lane.running) {
    lane.pool->post([this, &lane] { drain(lane); });
  }
}

void Prefetcher::drain(Lane& lane) {
  std::unique_lock lock(mutex_);
  while (!lane.queue.empty()) {
    const std::uint32_t shard = lane.queue.front();
    lane.queue.pop_front();
    Held& held = held_.at(shard);
    held.is_begun = true;
    Shelf::Lease lease = held.lease;
    lock.unlock();
    bool had_room = true;
    try {
      had_room = shelf_.use(lease, purpose_,
                            [&](const Opened& opened) { opened.image->fill(lane.threads_each); });
    } catch (const Interrupted&) {
      return;
    } catch (...) {  // Ignored: whoever needs the shard meets the fault again, and reports it.
    }
    lease.reset();
    lock.lock();
    if (had_room) continue;
    if (const auto again = held_.find(shard); again != held_.end()) again->second.is_begun = false;
    lane.queue.clear();
    retry_at_ = Clock::now() + kRetryPause;
  }
  --lane.running;
}

}  // namespace mdsio
