// What the read path is told: where the shards are, and which samples come next.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

struct StreamShards {
  std::shared_ptr<Store> store;
  /// All of the stream's shards from its first, empty ones included.
  std::shared_ptr<const std::vector<ShardEntry>> shards;
  /// Of those shards. With it, a tail that was filled and collected is found again.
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

struct SampleRef {
  std::uint64_t index = 0;   ///< In the dataset. Only passed on.
  std::uint32_t shard = 0;   ///< Counted through all streams, in their order.
  std::uint32_t sample = 0;  ///< In the shard.
};

/// The shards that an iteration is about to use. Neither list repeats a shard.
struct ReadAhead {
  std::vector<std::uint32_t> current;  ///< Of the windows that the next batch draws on.
  std::vector<std::uint32_t> next;     ///< Of the windows after those, soonest first.
};

/// One iteration's samples. Called from the read path's threads, one call at a time, and ahead
/// of the consumer, so it says nothing about how far the consumer is.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  /// Appends the next batch, of at least one sample, to `refs`. False at the end.
  virtual bool next_batch(std::vector<SampleRef>& refs) = 0;
  /// Advice, asked for about once in a thousand samples. Shards in neither list are let go.
  virtual ReadAhead read_ahead() = 0;
};

}  // namespace mdsio
