#include "cli/report.h"

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "format/text.h"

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

}  // namespace mdsio::cli
