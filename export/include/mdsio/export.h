// Writes a dataset out as JSON Lines, Parquet or an Arrow stream, in order and in bounded memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/stats.h>
#include <mdsio/store.h>

struct ArrowArrayStream;

namespace mdsio {

/// Writes `rows` as Parquet to the open file `fd`, with the codec of that name. It may take
/// ownership of the stream, and throws Error. mdsio has no Parquet library; the Python package
/// lends pyarrow.
using ParquetWriter =
    std::function<void(ArrowArrayStream& rows, int fd, const std::string& compression)>;

/// A file to write. It appears whole or not at all.
struct ExportTarget {
  /// A path or URL that ends in .jsonl, .jsonl.gz, .jsonl.zst or .parquet.
  std::string file;
  bool overwrite = false;
  /// For Parquet, zstd by default. For JSON Lines it can only set the level of the name's codec.
  std::optional<std::string> compression;
  ParquetWriter parquet;
  StorageOptions storage;
};

struct ExportOptions {
  std::vector<std::string> columns;  ///< Empty means all.
  /// By default the newest.
  std::optional<std::uint64_t> revision;
  /// Leaves `json` columns as JSON text in Parquet, instead of finding the type of their values.
  bool json_as_text = false;
  /// Reports progress in samples. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
  std::string tag{};   ///< Instead of `revision`.
  std::string view{};  ///< Only the samples of this view.
  /// Only those for which this SQL expression is true. See docs/selecting.md.
  std::optional<std::string> where{};
};

/// Returns the number of samples. Throws AlreadyExists before it reads any.
std::uint64_t export_dataset(const Location& dataset, const ExportTarget& target,
                             const ExportOptions& options = {});

/// Passes JSON Lines to `sink`, whole lines at a time, and returns their number.
std::uint64_t export_json_lines(const Location& dataset, const ByteSink& sink,
                                const ExportOptions& options = {});

/// Fills `stream` with the samples, which are read as its batches are asked for. The caller must
/// release it. With `number_column`, a first column of that name has the samples' numbers.
/// A `json` column of scalars gets their type, judged by the first and last shards; any other is
/// JSON text. `on_progress` is not used.
void export_arrow(const Location& dataset, ArrowArrayStream& stream,
                  const ExportOptions& options = {}, const std::string& number_column = {});

/// Writes dataset_stats() as Parquet, with the columns shard, file, column, statistic and value.
void export_stats(const Location& dataset, const ExportTarget& target,
                  const StatsOptions& options = {});

}  // namespace mdsio
