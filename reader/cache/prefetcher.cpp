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

Prefetcher::Prefetcher(ShardCache& cache, std::size_t processes)
    : cache_(cache), hint_{.kind = AccessHint::Kind::kPrefetch, .processes = processes} {
  local_.threads = std::clamp<std::size_t>(default_threads() / processes, 1, 16);
  remote_.threads = std::max<std::size_t>(kParallelShards / processes, 2);
  remote_.threads_each = kRequestsPerShard;
}

void Prefetcher::follow(ReadAhead read_ahead) {
  std::unordered_map<std::uint32_t, Held> before;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  const bool is_due = retry_at_ && Clock::now() >= *retry_at_;
  if (!is_due && read_ahead.current == read_ahead_.current && read_ahead.next == read_ahead_.next)
    return;
  read_ahead_ = std::move(read_ahead);
  before.swap(held_);
  for (const auto* shards : {&read_ahead_.current, &read_ahead_.next}) {
    for (const std::uint32_t shard : *shards) {
      if (held_.size() == kMaxHeld) break;
      if (auto kept = before.extract(shard)) {
        held_.insert(std::move(kept));
      } else {
        held_.try_emplace(shard, Held{cache_.handle(shard)});
      }
    }
  }
  if (has_begun_) schedule();
}

void Prefetcher::begin() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_begun_, true)) schedule();
}

void Prefetcher::schedule() {
  const ShardTable& table = cache_.table();
  retry_at_.reset();
  local_.queue.clear();
  remote_.queue.clear();
  // Reading more ahead than the page cache holds would only push out what is needed sooner.
  const std::uint64_t page_cache = 4 * table.memory_limit();
  std::uint64_t mapped = 0;
  for (const auto* shards : {&read_ahead_.current, &read_ahead_.next}) {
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

void Prefetcher::start(Backlog& backlog) {
  if (backlog.queue.empty()) return;
  if (!backlog.group) backlog.group = std::make_unique<TaskGroup>(backlog.threads);
  for (; backlog.running < backlog.threads; ++backlog.running) {
    backlog.group->post([this, &backlog] { drain(backlog); });
  }
}

void Prefetcher::drain(Backlog& backlog) {
  std::unique_lock lock(mutex_);
  while (!backlog.queue.empty()) {
    const std::uint32_t shard = backlog.queue.front();
    backlog.queue.pop_front();
    Held& held = held_.at(shard);
    held.is_begun = true;
    ShardCache::ShardHandle handle = held.handle;
    lock.unlock();
    bool had_room = true;
    try {
      had_room = cache_.use(handle, hint_, [&](const OpenedShard& opened) {
        opened.data->fill(backlog.threads_each);
      });
    } catch (const Interrupted&) {
      return;
    } catch (...) {  // Ignored: the reader that needs the shard retries and throws.
    }
    handle.reset();
    lock.lock();
    if (had_room) continue;
    if (const auto again = held_.find(shard); again != held_.end()) again->second.is_begun = false;
    backlog.queue.clear();
    retry_at_ = Clock::now() + kRetryPause;
  }
  --backlog.running;
}

}  // namespace mdsio
