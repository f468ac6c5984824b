#include "cli/list.h"

#include <algorithm>

#include "base/text.h"
#include "cli/command.h"

namespace mdsio::cli {

std::vector<std::string> split_list(std::string_view text, std::string_view flag) {
  std::vector<std::string> items;
  for (std::size_t at = 0; at <= text.size();) {
    const std::size_t end = std::min(text.find(',', at), text.size());
    if (end == at) throw UsageError(cat(flag, ": ", quote(text), " has an empty item"));
    items.emplace_back(text.substr(at, end - at));
    at = end + 1;
  }
  return items;
}

}  // namespace mdsio::cli
