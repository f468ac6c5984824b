// Rows of text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace mdsio::cli {

using Row = std::vector<std::string>;

/// One line for each row, safe for a terminal.
std::string format_table(std::vector<Row> rows);

}  // namespace mdsio::cli
