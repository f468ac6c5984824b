#include "reader/sample_reader.h"

#include "base/fork.h"
#include "base/wait.h"
#include "reader/batch/gather.h"
#include "reader/cache/stall_watch.h"
#include "reader/epoch/resolved_samples.h"
#include "reader/shard/added_columns.h"

namespace mdsio {
namespace {

// With `copies`, a long list does not keep all its pieces, and no sample lies in a mapping.
ResolvedSamples resolve(const std::shared_ptr<ShardCache>& cache, std::span<const SampleRef> refs,
                        bool copies, bool joins = true, bool borrows = false,
                        bool gathers = false) {
  Placement placement = Placement::for_random_access(cache->table());
  placement.gathers = gathers;
  ResolvedSamples resolved(*cache, {refs.begin(), refs.end()}, copies, joins);
  if (borrows) resolved.borrow_mapped();
  if (!resolved.find_loaded(placement)) {
    const auto start = std::chrono::steady_clock::now();
    blocking([&] {
      Fetcher fetcher(cache, placement, refs.size() == 1 ? 1 : default_threads());
      StallWatch watch(fetcher);
      resolved.fetch_rest(fetcher, [&] { watch.check(); });
    });
    cache->stats().add_wait_since(start);
  }
  return resolved;
}

}  // namespace

struct SampleReader::State {
  std::shared_ptr<const ShardTable> table;
  std::shared_ptr<ProcessLocal<std::shared_ptr<DatasetResources>>> resources;
  ProcessLocal<std::shared_ptr<ShardCache>> cache;
};

SampleReader::SampleReader(std::vector<StreamShards> streams, ReadOptions options,
                           const SampleReader* earlier)
    : state_(std::make_shared<State>()) {
  state_->table = std::make_shared<const ShardTable>(std::move(streams), std::move(options));
  state_->resources = earlier != nullptr
                          ? earlier->state_->resources
                          : std::make_shared<ProcessLocal<std::shared_ptr<DatasetResources>>>();
}

std::shared_ptr<ShardCache> SampleReader::cache() const {
  if (const auto* cache = state_->cache.get()) return *cache;
  const auto resources = state_->resources->get_or_create(std::make_shared<DatasetResources>());
  return state_->cache.get_or_create(std::make_shared<ShardCache>(state_->table, resources));
}

Sample SampleReader::get(const SampleRef& ref) const {
  return resolve(cache(), {&ref, 1}, /*copies=*/true).samples().front().keep();
}

Sample SampleReader::get_stored(const SampleRef& ref) const {
  return resolve(cache(), {&ref, 1}, /*copies=*/true, /*joins=*/false).samples().front().keep();
}

Sample SampleReader::borrow(const SampleRef& ref) const {
  return resolve(cache(), {&ref, 1}, /*copies=*/false).samples().front().keep();
}

std::vector<Sample> SampleReader::take(std::span<const SampleRef> refs, bool borrows) const {
  const ResolvedSamples resolved = resolve(cache(), refs, /*copies=*/true, /*joins=*/true, borrows);
  std::vector<Sample> samples;
  samples.reserve(refs.size());
  for (const ResolvedSample& sample : resolved.samples()) samples.push_back(sample.keep());
  return samples;
}

Batch SampleReader::gather(std::span<const SampleRef> refs) const {
  Batch batch;
  blocking([&] {
    batch = gather_batch(resolve(cache(), refs, /*copies=*/refs.size() > 1, /*joins=*/true,
                                 /*borrows=*/true, /*gathers=*/true),
                         0, refs.size(), state_->table->columns(), *cache()->buffers(),
                         default_threads());
  });
  return batch;
}

Batch SampleReader::load(const Batch& batch, std::span<const SampleRef> refs) const {
  return batch.is_ready() ? batch : gather(refs).union_with(batch);
}

std::vector<std::uint32_t> SampleReader::sample_sizes(std::uint32_t stream,
                                                      std::optional<std::size_t> group,
                                                      std::uint32_t shard,
                                                      std::uint32_t count) const {
  const ShardTable& table = *state_->table;
  const ShardTable::Stream& own = table.streams()[stream];
  if (group) stream = own.parts[*group + (own.added->reads_own() ? 1 : 0)];
  const std::shared_ptr<ShardCache> cache = this->cache();
  ShardPieces pieces(*cache, cache->handle(table.streams()[stream].first_shard + shard));
  const Placement placement = Placement::for_random_access(table);
  const Extent extent = ShardPieces::offsets_of(0, count);
  blocking([&] {
    Fetcher fetcher(cache, placement, 1);
    do {
      pieces.open_and_wait(fetcher);
      pieces.want(extent);
    } while (!pieces.load_and_wait(fetcher));
  });
  for (const WantedPiece& wanted : pieces.wanted()) {
    if (placement.keeps_idle(table, pieces.layout().file(), *wanted.piece)) {
      cache->keep_idle(pieces.handle(), wanted.piece);
    }
  }
  std::vector<std::uint32_t> offsets(std::size_t{count} + 1);
  pieces.copy(extent, reinterpret_cast<char*>(offsets.data()));
  pieces.extent_of(0, count);  // These two throw if the offsets are damaged.
  for (std::uint32_t i = 0; i < count; ++i) {
    if (offsets[i + 1] < offsets[i]) pieces.extent_of(i);
    offsets[i] = offsets[i + 1] - offsets[i];
  }
  offsets.pop_back();
  return offsets;
}

Batch SampleReader::unloaded_batch(std::span<const SampleRef> refs) const {
  std::vector<std::uint64_t> indices;
  std::vector<std::uint32_t> streams;
  for (const SampleRef& ref : refs) {
    indices.push_back(ref.index);
    streams.push_back(state_->table->stream_number(ref.shard));
  }
  return {std::move(indices), std::move(streams)};
}

Room SampleReader::room() const {
  return {.cache = state_->table->cache().limit(), .memory = state_->table->memory_limit()};
}

ReadCounters SampleReader::counters() const { return cache()->stats().read(); }

}  // namespace mdsio
