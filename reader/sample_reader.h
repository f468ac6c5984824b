// Random access to the samples of all of a dataset's streams, and the owner of their ShardCache.
//
// Thread-safe, and usable in the child of a fork. It keeps no thread and no descriptor between
// calls. Calls may wait; they release the host's lock themselves, and can be interrupted. Errors
// are StoreErrors and CorruptData that name the object.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <mdsio/batch.h>
#include <mdsio/counters.h>
#include <mdsio/sample.h>

#include "base/slow_wait.h"
#include "reader/cache/footprint.h"
#include "reader/order/sample_source.h"
#include "reader/shard/stream_shards.h"

namespace mdsio {

class ShardCache;

struct ReadOptions {
  /// For the cache folders of all streams together. By default half of the free disk.
  std::optional<std::uint64_t> cache_limit;
  /// The columns that batches hold. Empty for all.
  std::vector<std::string> columns;
  /// The most that the processes of a machine together hold of pieces in memory. By default a
  /// quarter of the memory that they may use.
  std::optional<std::uint64_t> memory_limit;
  /// A wait for anything but a request fails after this long without progress.
  std::chrono::seconds longest_stall = kLongestWait;
};

/// Copies share everything.
class SampleReader {
 public:
  /// Reads no shard. Throws InvalidArgument if `cache_limit` is too small for a remote shard, or
  /// if a shard lacks its stream's `validate_hash`. Shares the counters and the open shards of
  /// `earlier`, if given.
  SampleReader(std::vector<StreamShards> streams, ReadOptions options,
               const SampleReader* earlier = nullptr);

  /// Random access, which fetches only the pieces that it needs.
  Sample get(const SampleRef& ref) const;
  /// The same without a copy. The sample may lie in a mapping: see check_mapped().
  Sample borrow(const SampleRef& ref) const;
  /// A sample as its own shard has it, without added columns.
  Sample get_stored(const SampleRef& ref) const;
  /// The samples in the order asked for. With `borrows`, as borrow() gives them.
  std::vector<Sample> take(std::span<const SampleRef> refs, bool borrows = false) const;
  Batch gather(std::span<const SampleRef> refs) const;
  /// Fills `batch`, whose samples are `refs`. Its tags and added columns stay.
  Batch load(const Batch& batch, std::span<const SampleRef> refs) const;
  /// The sizes of the first `count` samples of a shard, from its offsets. With a `group`, it is a
  /// shard of that one among the stream's added columns.
  std::vector<std::uint32_t> sample_sizes(std::uint32_t stream, std::optional<std::size_t> group,
                                          std::uint32_t shard, std::uint32_t count) const;
  /// The batch of `refs` with indices and streams only. Does no I/O.
  Batch unloaded_batch(std::span<const SampleRef> refs) const;

  /// What this machine has for the pieces in use.
  Room room() const;

  /// They start from zero in the child of a fork.
  ReadCounters counters() const;

  /// This process's open shards.
  std::shared_ptr<ShardCache> cache() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace mdsio
