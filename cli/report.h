// How commands print what they did: in words, or with --json as one line.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>

#include <mdsio/index.h>

namespace mdsio::cli {

using Json = nlohmann::ordered_json;

/// ASCII, with a newline.
std::string json_line(const Json& report);
void print_json(const Json& report);

/// "1 shard", "12,000 shards"
std::string counted(std::uint64_t count, std::string_view noun);

/// Describes a dataset's report in complete lines. Empty if the report is.
std::string describe(const Report& report);
Json to_json(const Report& report);

}  // namespace mdsio::cli
