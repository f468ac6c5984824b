// Finds the bytes of a list of samples, fetching what is missing. Not thread-safe.
#pragma once

#include <span>
#include <vector>

#include <mdsio/sample.h>

#include "reader/cache/shard_cache.h"

namespace mdsio {

/// What the resolved samples of one shard have in common.
struct SampleOwner {
  const Schema* schema = nullptr;
  std::shared_ptr<const void> owner;  ///< Keeps the schema and the samples' bytes alive.
  std::uint32_t stream = 0;
};

struct ResolvedSample {
  Bytes bytes;
  const SampleOwner* shard = nullptr;
  std::uint64_t index = 0;

  /// A Sample that stays valid. This costs an atomic increment.
  Sample keep() const { return {*shard->schema, bytes, shard->owner}; }
};

/// Shuffled samples are far apart, so the processor is told to load each well before it is read.
inline void prefetch_after(std::span<const ResolvedSample> samples, std::size_t i) {
  constexpr std::size_t kLookAhead = 16;
  if (i + kLookAhead >= samples.size()) return;
  __builtin_prefetch(samples[i + kLookAhead].bytes.data());
  __builtin_prefetch(samples[i + kLookAhead].bytes.data() + 64);
}

class ResolvedSamples {
 public:
  /// Takes a handle on each shard. Opens nothing.
  ResolvedSamples(ShardCache& cache, std::vector<SampleRef> refs);

  /// Finds the samples of complete shards, without waiting. True if those were all.
  bool find_in_open_shards(const AccessHint& hint);
  /// Finds the others, in parallel. With `copy`, or where there is no room to keep their shard
  /// open, they are copied out of it.
  void fetch_rest(const AccessHint& hint, bool copy = false);

  /// Copies the samples into one buffer, in their order, and releases their shards.
  void pack();

  const std::vector<SampleRef>& refs() const { return refs_; }
  /// In the order of refs().
  std::span<const ResolvedSample> samples() const { return samples_; }
  /// What the samples point to.
  std::span<const SampleOwner> shards() const { return owners_; }
  const std::vector<ShardCache::ShardHandle>& handles() const { return handles_; }
  std::string describe(std::size_t i) const { return cache_->table().describe(refs_[i]); }

 private:
  void fetch_shard(std::size_t place, std::span<const std::uint32_t> positions,
                   const AccessHint& hint, bool copy, std::size_t threads);
  void set_config(std::size_t place, const ShardEntry& entry);
  std::size_t place_of(std::size_t i) const { return samples_[i].shard - owners_.data(); }

  ShardCache* cache_;
  std::vector<SampleRef> refs_;
  std::vector<ResolvedSample> samples_;
  // These three have an element for each shard.
  std::vector<SampleOwner> owners_;
  std::vector<ShardCache::ShardHandle> handles_;
  std::vector<std::shared_ptr<const ShardConfig>> configs_;
};

}  // namespace mdsio
