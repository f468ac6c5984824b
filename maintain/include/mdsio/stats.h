// Statistics of each shard and column, from reading every sample. docs/upkeep.md lists them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

struct StatsOptions {
  std::vector<std::string> columns;  ///< Empty means all.
  /// Called with the samples done and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

struct Statistic {
  using Number = std::variant<std::uint64_t, std::int64_t, double>;

  std::optional<std::string> column;  ///< Nothing for a statistic of the whole shard.
  std::string_view name;              ///< A static string, such as "mean".
  Number value;
};

struct ShardStats {
  std::string file;
  std::vector<Statistic> statistics;
};

/// One for each shard, in order. Throws NotFound and CorruptData for a bad shard.
std::vector<ShardStats> dataset_stats(const Location& dataset, const StatsOptions& options = {});

}  // namespace mdsio
