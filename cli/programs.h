// The two commands, as functions that an executable or the Python package runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <mdsio/export.h>

namespace mdsio::cli {

/// Callbacks that read and write Parquet and Arrow files. The Python package implements them with
/// pyarrow; in the plain executable they are empty. Each throws Error.
struct ArrowHooks {
  /// Fills `stream` with the rows of the local Parquet or Arrow file at `path`.
  std::function<void(const std::string& path, ArrowArrayStream& stream)> read_table;
  ParquetWriter write_parquet;
};

/// `args` excludes the program's name. Both return the exit status.
int run_mds(const std::vector<std::string>& args, const ArrowHooks& arrow = {});
int run_merge_index(const std::vector<std::string>& args);

}  // namespace mdsio::cli
