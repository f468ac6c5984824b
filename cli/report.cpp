#include "cli/report.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio::cli {

std::string counted(std::uint64_t count, std::string_view noun) {
  std::string digits = cat(count);
  for (std::size_t at = digits.size(); at > 3;) digits.insert(at -= 3, ",");
  return cat(digits, ' ', noun, count == 1 ? "" : "s");
}

std::string describe(const Report& report) {
  std::string text;
  if (report.accepted != 0 || !report.rejected.empty()) {
    text = cat("Accepted ", counted(report.accepted, "row"), ", rejected ",
               counted(report.rejected_rows(), "row"), ".\n");
  }
  for (const auto& [reason, rows] : report.rejected) {
    text += cat("  ", printable(reason), ": ", counted(rows, "row"), '\n');
  }
  for (const RejectsFile& rejects : report.rejects) {
    text += cat("Rejects: ", printable(rejects.file), '\n');
  }
  for (const auto& [name, count] : report.counters) text += cat(printable(name), ": ", count, '\n');
  return text;
}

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
