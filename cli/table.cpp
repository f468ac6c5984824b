#include "cli/table.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio::cli {

std::string format_table(std::vector<Row> rows) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], count_code_points(row[i]));
    }
  }
  std::string out;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      out += row[i];
      if (i + 1 < row.size()) out.append(widths[i] + 2 - count_code_points(row[i]), ' ');
    }
    out += '\n';
  }
  return out;
}

}  // namespace mdsio::cli
