// Formats results for people to read.
#pragma once

#include <cstdint>
#include <string>

#include <mdsio/index.h>

namespace mdsio::cli {

/// "1 shard", "12,000 shards"
std::string counted(std::uint64_t count, std::string_view noun);

/// Describes a dataset's report in complete lines. Empty if the report is.
std::string describe(const Report& report);

using Row = std::vector<std::string>;
/// Returns the rows in aligned columns, with control characters escaped.
std::string format_table(std::vector<Row> rows);

}  // namespace mdsio::cli
