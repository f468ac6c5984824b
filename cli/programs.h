// The two commands, as functions that an executable or the Python package runs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <mdsio/export.h>

namespace mdsio::cli {

/// What the Python package lends to `mds`: pyarrow, across the Arrow C stream interface. The plain
/// executable has none of it. Each function throws Error.
struct Lent {
  /// Fills `stream` with the rows of the local Parquet or Arrow file at `path`.
  std::function<void(const std::string& path, ArrowArrayStream& stream)> read_table;
  ParquetWriter write_parquet;
};

/// `args` follow the program's name. The result is the exit status.
int run_mds(const std::vector<std::string>& args, const Lent& lent = {});
int run_merge_index(const std::vector<std::string>& args);

}  // namespace mdsio::cli
