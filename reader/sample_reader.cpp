#include "reader/sample_reader.h"

#include <atomic>

#include "base/executor.h"
#include "base/wait.h"
#include "reader/batch/gather.h"
#include "reader/epoch/resolved_samples.h"

namespace mdsio {
namespace {

// Past so many, samples are copied, so that a long list neither maps nor versions all of its
// shards.
constexpr std::size_t kMostBorrowed = 1;

ResolvedSamples locate(ShardCache& shards, std::span<const SampleRef> refs) {
  const AccessHint hint{.kind = AccessHint::Kind::kRandomAccess};
  ResolvedSamples resolved(shards, {refs.begin(), refs.end()});
  if (!resolved.find_at_hand(hint)) {
    const auto start = std::chrono::steady_clock::now();
    const BufferPool::Use reuse(shards.buffers());
    blocking([&] {
      resolved.fetch_rest(hint, Reach::kPieces, resolved.shards().size() > kMostBorrowed);
    });
    shards.stats().add_wait_since(start);
  }
  return resolved;
}

}  // namespace

struct SampleReader::State {
  explicit State(std::shared_ptr<const ShardTable> shards) : table(std::move(shards)) {}

  const std::shared_ptr<const ShardTable> table;
  ProcessLocal<std::shared_ptr<ShardCache>> cache;
};

std::uint64_t cached_size(const ShardEntry& shard) { return CacheLayout(shard).file_size; }

SampleReader::SampleReader(std::vector<StreamShards> streams, ReadOptions options)
    : state_(std::make_shared<State>(
          std::make_shared<const ShardTable>(std::move(streams), std::move(options)))) {}

std::shared_ptr<ShardCache> SampleReader::shards() const {
  if (const auto* cache = state_->cache.get()) return *cache;
  return state_->cache.get_or_create(std::make_shared<ShardCache>(state_->table));
}

Sample SampleReader::get(const SampleRef& ref) const {
  return locate(*shards(), {&ref, 1}).samples().front().keep();
}

std::vector<Sample> SampleReader::take(std::span<const SampleRef> refs) const {
  const ResolvedSamples resolved = locate(*shards(), refs);
  std::vector<Sample> samples;
  samples.reserve(refs.size());
  for (const ResolvedSample& sample : resolved.samples()) samples.push_back(sample.keep());
  return samples;
}

Batch SampleReader::gather(std::span<const SampleRef> refs) const {
  const std::shared_ptr<ShardCache> shards = this->shards();
  Batch batch;
  blocking([&] {
    batch = gather_batch(locate(*shards, refs), 0, refs.size(), state_->table->columns(),
                         *shards->buffers());
  });
  return batch;
}

Batch SampleReader::load(const Batch& batch, std::span<const SampleRef> refs) const {
  return batch.is_ready() ? batch : gather(refs).union_with(batch);
}

Batch SampleReader::describe(std::span<const SampleRef> refs) const {
  std::vector<std::uint64_t> indices;
  std::vector<std::uint32_t> streams;
  for (const SampleRef& ref : refs) {
    indices.push_back(ref.index);
    streams.push_back(state_->table->stream_number(ref.shard));
  }
  return {std::move(indices), std::move(streams)};
}

ReadCounters SampleReader::counters() const { return shards()->stats().read(); }

}  // namespace mdsio
