// From references to bytes, for the shards of all of a dataset's streams.
//
// Thread-safe, and usable in the child of a fork. It keeps no thread and no descriptor between
// calls. Calls may wait; they release the host's lock themselves, and can be interrupted. Errors
// are StoreErrors and CorruptData that name the object.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <mdsio/batch.h>
#include <mdsio/counters.h>
#include <mdsio/sample.h>

#include "reader/order/sample_source.h"

namespace mdsio {

class ShardCache;

/// The room that a shard takes in the cache, where it is kept decompressed.
std::uint64_t cached_size(const ShardEntry& shard);

/// Copies share everything.
class SampleReader {
 public:
  /// Reads no shard. Throws InvalidArgument if `cache_limit` is too small for a remote shard, or
  /// if a shard lacks its stream's `validate_hash`.
  SampleReader(std::vector<StreamShards> streams, ReadOptions options);

  /// Random access, which fetches only the pieces that it needs.
  Sample get(const SampleRef& ref) const;
  /// The samples in the order asked for.
  std::vector<Sample> take(std::span<const SampleRef> refs) const;
  Batch gather(std::span<const SampleRef> refs) const;
  /// Fills `batch`, whose samples are `refs`. Its tags and added columns stay.
  Batch load(const Batch& batch, std::span<const SampleRef> refs) const;
  /// The batch of `refs` with indices and streams only. Does no I/O.
  Batch describe(std::span<const SampleRef> refs) const;

  /// They start from zero in the child of a fork.
  ReadCounters counters() const;

  /// This process's open shards, for the feeds.
  std::shared_ptr<ShardCache> shards() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace mdsio
