// How commands print what they did: in words, or with --json as one line.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>

namespace mdsio::cli {

using Json = nlohmann::ordered_json;

/// ASCII, with a newline.
std::string json_line(const Json& report);
void print_json(const Json& report);

/// "1 shard", "12,000 shards"
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace mdsio::cli
