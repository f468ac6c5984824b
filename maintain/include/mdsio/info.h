// Summarises a dataset from its index and a listing. No shard is read.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <mdsio/index.h>

namespace mdsio {

struct DatasetInfo {
  std::string url;
  std::uint64_t samples = 0;
  std::uint64_t shards = 0;
  std::uint64_t bytes = 0;  ///< As stored.
  std::uint64_t raw_bytes = 0;
  std::uint64_t smallest_shard = 0;  ///< Before compression.
  std::uint64_t largest_shard = 0;
  /// Of the last shard, which an append continues. If the columns have evolved, it has them all.
  ShardConfig config;
  bool mixed_columns = false;  ///< Whether an earlier shard has other columns.
  /// The number of shards for each codec; "" stands for none.
  std::map<std::string, std::uint64_t> codecs;
  std::uint64_t parts = 0;  ///< Subfolders that hold shards.
  IndexState state;
  Report report;
  /// What gc would remove without a grace period. Nothing where the folder cannot be listed.
  std::optional<std::uint64_t> reclaimable_bytes;
  bool evolved = false;  ///< Whether readers see all columns, with null where a shard lacks one.
  /// The number of shards for each piece size but the default.
  std::map<std::uint64_t, std::uint64_t> piece_sizes;
};

/// Throws NotFound if there is no dataset.
DatasetInfo dataset_info(const Location& dataset, const StorageOptions& options = {});

}  // namespace mdsio
