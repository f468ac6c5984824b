// Rows of text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace mdsio::cli {

using Row = std::vector<std::string>;

/// Returns one line for each row, with control characters escaped.
std::string format_table(std::vector<Row> rows);

}  // namespace mdsio::cli
