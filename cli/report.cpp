#include "cli/report.h"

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

}  // namespace mdsio::cli
