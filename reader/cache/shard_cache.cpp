#include "reader/cache/shard_cache.h"

#include <thread>

#include <mdsio/warning.h>

#include "base/text.h"
#include "base/wait.h"
#include "reader/cache/memory_budget.h"
#include "reader/shard/advice.h"

namespace mdsio {
namespace {

// A mapped file cannot be evicted, so idle ones may take only a sixteenth of the cache.
constexpr std::uint64_t kIdleShareOfCache = 16;

template <class Map>
void sweep_if_due(Map& states, std::size_t& sweep_at) {
  if (states.size() < sweep_at) return;
  std::erase_if(states, [](const auto& state) { return state.second.expired(); });
  sweep_at = 2 * states.size() + 64;
}

}  // namespace

DatasetResources::~DatasetResources() { MemoryBudget::get().drop_idle(this); }

ShardCache::ShardCache(std::shared_ptr<const ShardTable> table,
                       std::shared_ptr<DatasetResources> resources)
    : table_(std::move(table)), resources_(std::move(resources)) {
  for (const ShardTable::Stream& stream : table_->streams()) watches_.emplace_back(stream);
}

ShardHandle ShardCache::handle(std::uint32_t shard) {
  const auto guard = lock();
  sweep_if_due(by_number_, sweep_at_);
  std::weak_ptr<ShardState>& known = by_number_[shard];
  if (auto state = known.lock()) return {shard, std::move(state)};

  const ShardEntry& entry = (*table_)[shard];
  const ShardTable::Stream& stream = table_->stream_of(shard);
  const ShardId id = shard_id(entry, is_named_by_hash(entry) ? "" : stream.lineage);
  sweep_if_due(resources_->shards, resources_->sweep_at);
  std::weak_ptr<ShardState>& shared = resources_->shards[cat(
      table_->stream_number(shard), ' ', id[0], ' ', id[1], ' ', entry.file().basename)];
  std::shared_ptr<ShardState> state = shared.lock();
  if (!state) shared = state = std::make_shared<ShardState>();
  known = state;
  return {shard, std::move(state)};
}

ShardFile ShardCache::file_of(std::uint32_t shard,
                              const std::optional<ShardEntry>& successor) const {
  const ShardTable::Stream& stream = table_->stream_of(shard);
  return {.store = stream.store,
          .entry = successor.value_or((*table_)[shard]),
          .remote = stream.remote,
          .validate_hash = stream.validate_hash,
          .ignores_ranges = stream.ignores_ranges,
          .stats = resources_->stats};
}

void ShardCache::confirm(std::uint32_t shard, const IndexWatch::Sighting& seen) {
  watches_[table_->stream_number(shard)].confirm(shard - table_->stream_of(shard).first_shard,
                                                 seen);
}

void ShardCache::signal() const {
  {
    const auto guard = lock();
    ++resources_->changes;
  }
  resources_->changed.notify_all();
}

std::uint64_t ShardCache::changes() const {
  const auto guard = lock();
  return resources_->changes;
}

void ShardCache::wait(std::uint64_t seen, std::chrono::milliseconds longest) const {
  {
    auto guard = lock();
    resources_->changed.wait_for(guard, longest, [&] { return resources_->changes != seen; });
  }
  check_interrupt();
}

void ShardCache::poll(const std::function<bool()>& attempt) const {
  constexpr std::chrono::milliseconds kLongestPause{16};
  for (std::chrono::milliseconds pause{1};; pause = std::min(2 * pause, kLongestPause)) {
    const std::uint64_t seen = changes();
    if (attempt()) return;
    wait(seen, pause);
    // In a longer wait, more work is let end, rather than look after each.
    if (pause == kLongestPause) std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void ShardCache::count_lookup(const ShardHandle& handle, bool is_hit) const {
  if (!handle.state->is_counted.exchange(true))
    ++(is_hit ? stats().cache_hits : stats().cache_misses);
}

void ShardCache::keep_idle(const ShardHandle& handle,
                           const std::shared_ptr<LoadedPiece>& piece) const {
  if (piece->is_idle) return;
  const bool is_cached = piece->home == LoadedPiece::Home::kCache;
  MemoryBudget::get().keep_idle(resources_.get(), handle.state, piece, table_->memory_limit(),
                                is_cached ? table_->cache().limit() / kIdleShareOfCache : 0);
}

void ShardCache::warn_of_cache(std::string_view cause) const {
  if (resources_->warned_of_cache.test_and_set()) return;
  warn(cat("reading without the cache: ", printable(cause)));
}

void ShardCache::warn_of_unchecked(std::uint32_t shard) const {
  if (resources_->warned_of_checks.test_and_set()) return;
  const std::string url = table_->stream_of(shard).store->url();
  if ((*table_)[shard].zip) {
    warn(cat(printable(url),
             ": validate_hash is not checked for shards that are read only in part. Each ",
             "piece is still checked by its own checksum, and `mds verify` checks every hash"));
  } else {
    warn(cat(printable(url),
             " has shards without block checksums, which cannot be checked when they are ",
             "read only in part. Run `mds checksum ", argument_for_writing(url), "` to add them"));
  }
}

}  // namespace mdsio
