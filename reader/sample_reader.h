// Random access to the samples of all of a dataset's streams, and the owner of their ShardCache.
//
// Thread-safe, and usable in the child of a fork. It keeps no thread and no descriptor between
// calls. Calls may wait; they release the host's lock themselves, and can be interrupted. Errors
// are StoreErrors and CorruptData that name the object.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <mdsio/batch.h>
#include <mdsio/counters.h>
#include <mdsio/sample.h>
#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "reader/order/sample_source.h"

namespace mdsio {

class ShardCache;

/// Where the shards of one stream are.
struct StreamShards {
  std::shared_ptr<Store> store;
  /// All of the stream's shards from its first, empty ones included.
  std::shared_ptr<const std::vector<ShardEntry>> shards;
  /// Lets the reader find the successor of a last shard that an append replaced and gc removed.
  std::string lineage;
  /// The stream's `local` (with its split) where it also has a remote; else empty.
  /// A store that is a local folder is read in place unless this is set.
  std::filesystem::path cache_folder;
  /// A hash that every shard must have and match. Empty for the default checks.
  std::string validate_hash;
};

struct ReadOptions {
  /// For the cache folders of all streams together. By default half of the free disk.
  std::optional<std::uint64_t> cache_limit;
  /// The columns that batches hold. Empty for all.
  std::vector<std::string> columns;
  /// The most that one process holds of decompressed local shards; the rest go to the cache.
  /// By default an eighth of the machine's memory.
  std::optional<std::uint64_t> memory_limit;
};

/// The space that a shard takes in the cache, where it is kept decompressed.
std::uint64_t cached_size(const ShardEntry& shard);

/// Copies share everything.
class SampleReader {
 public:
  /// Reads no shard. Throws InvalidArgument if `cache_limit` is too small for a remote shard, or
  /// if a shard lacks its stream's `validate_hash`. Adds to the counters of `earlier`, if given.
  SampleReader(std::vector<StreamShards> streams, ReadOptions options,
               const SampleReader* earlier = nullptr);

  /// Random access, which fetches only the pieces that it needs.
  Sample get(const SampleRef& ref) const;
  /// The samples in the order asked for.
  std::vector<Sample> take(std::span<const SampleRef> refs) const;
  Batch gather(std::span<const SampleRef> refs) const;
  /// Fills `batch`, whose samples are `refs`. Its tags and added columns stay.
  Batch load(const Batch& batch, std::span<const SampleRef> refs) const;
  /// The batch of `refs` with indices and streams only. Does no I/O.
  Batch unloaded_batch(std::span<const SampleRef> refs) const;

  /// They start from zero in the child of a fork.
  ReadCounters counters() const;

  /// This process's open shards.
  std::shared_ptr<ShardCache> cache() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace mdsio
