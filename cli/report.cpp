#include "cli/report.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/command.h"

namespace mdsio::cli {

std::string json_line(const Json& report) {
  return report.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

void print_json(const Json& report) { print(json_line(report)); }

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

Json to_json(const Report& report) {
  Json files = Json::array();
  for (const RejectsFile& rejects : report.rejects) files.push_back(rejects.file);
  return {{"accepted", report.accepted},
          {"rejected", report.rejected},
          {"rejects", files},
          {"counters", report.counters}};
}

}  // namespace mdsio::cli
