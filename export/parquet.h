// Samples and statistics as Parquet, through the caller's ParquetWriter.
#pragma once

#include "export/output_file.h"
#include "maintain/query/row_source.h"

namespace mdsio {

/// Throws InvalidArgument unless `target` has a writer and a codec that Parquet knows.
void check_parquet(const ExportTarget& target);

/// Returns the number of rows.
std::uint64_t write_parquet(const RowSource& source, const ExportOptions& options,
                            const ExportTarget& target, OutputFile& out);
void write_parquet(std::span<const ShardStats> stats, const ExportTarget& target, OutputFile& out);

}  // namespace mdsio
