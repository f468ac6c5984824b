#include "reader/cache/recovery.h"

#include <algorithm>

#include "index/revisions.h"

namespace mdsio {
namespace {

// The shard that now begins with the first sample of the stream's last shard.
std::optional<ShardEntry> find_successor(const ShardTable& table, std::uint32_t shard) {
  const ShardTable::Stream& stream = table.stream_of(shard);
  const std::span all(*stream.shards);
  const std::size_t number = shard - stream.first_shard;
  if (std::ranges::any_of(all.subspan(number + 1), &ShardEntry::samples)) return std::nullopt;
  std::uint64_t first = 0;
  for (const ShardEntry& entry : all.first(number)) first += entry.samples;
  std::optional<Index> index;
  try {
    index = find_version(*stream.store, load_existing(*stream.store).index,
                         {stream.lineage, first + all[number].samples});
  } catch (const StoreError&) {  // Ignored: the caller reports the error of the shard itself.
  }
  // A tail is never split, so its successor begins with the same sample.
  std::uint64_t at = 0;
  if (!index) return std::nullopt;
  for (const ShardEntry& entry : index->shards) {
    if (at == first && entry.samples >= all[number].samples) return entry;
    at += entry.samples;
  }
  return std::nullopt;
}

bool relocate(ShardCache& cache, const ShardHandle& handle) {
  const std::optional<ShardEntry> successor = find_successor(cache.table(), handle.number);
  ShardState& state = *handle.state;
  const auto lock = cache.lock();
  if (!successor || *successor == state.successor.value_or(cache.table()[handle.number])) {
    return false;
  }
  close_shard(state);
  state.successor = successor;
  return true;
}

bool reopen_whole(ShardCache& cache, const ShardHandle& handle,
                  const std::shared_ptr<OpenShard>& open) {
  ShardState& state = *handle.state;
  const auto lock = cache.lock();
  if (open && open != state.open) return true;
  const bool was_in_pieces = open && open->layout.pieces().size() > 1;
  close_shard(state);
  state.as_whole = was_in_pieces;
  return was_in_pieces;
}

void recover(ShardCache& cache, const ShardHandle& handle, const std::shared_ptr<OpenShard>& open) {
  try {
    throw;
  } catch (const RangesIgnored&) {
    *cache.table().stream_of(handle.number).ignores_ranges = true;
    reopen_whole(cache, handle, open);
  } catch (const CorruptData&) {
    cache.confirm(handle.number, {});  // It may be another dataset's file, rather than damage.
    if (!reopen_whole(cache, handle, open)) throw;
  } catch (const NotFound&) {
    if (!relocate(cache, handle) && !(open && open->is_replaced)) throw;
  } catch (const AccessDenied&) {
    // That is how S3 tells a caller who may not list that a file is missing.
    if (!relocate(cache, handle) && !(open && open->is_replaced)) throw;
  }
}

}  // namespace

void run_or_recover(ShardCache& cache, const ShardHandle& handle,
                    const std::shared_ptr<OpenShard>& open, const std::function<void()>& job) {
  try {
    try {
      job();
    } catch (const std::exception&) {
      recover(cache, handle, open);
    }
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception&) {
    report_failure(cache, handle, std::current_exception());
  }
}

void report_failure(ShardCache& cache, const ShardHandle& handle, std::exception_ptr error) {
  {
    const auto lock = cache.lock();
    handle.state->error.swap(error);
    ++handle.state->failures;
  }
  cache.signal();
}

void close_shard(ShardState& state) {
  if (state.open) state.open->is_replaced = true;
  state.open.reset();
  state.file.reset();
  state.id.reset();
  state.as_whole = false;
}

}  // namespace mdsio
