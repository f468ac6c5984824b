// Arguments like "a,b,c".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mdsio::cli {

/// Throws UsageError, which names `flag`, for an empty item.
std::vector<std::string> split_list(std::string_view text, std::string_view flag);

}  // namespace mdsio::cli
