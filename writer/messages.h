// What passes between the driver and the tasks of a distributed write, and its JSON text.
// Damage, or a newer version, is an InvalidArgument.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/writer.h>

namespace mdsio {

struct WritePlan {
  std::string write;      ///< A random id.
  WriterOptions options;  ///< Those that shape and place shards.
};

using Counters = std::map<std::string, std::uint64_t>;

struct Receipt {
  std::string write;
  std::uint64_t partition = 0;
  Columns columns;                 ///< Only where the plan has none.
  std::vector<ShardEntry> shards;  ///< Without their config, which follows from the plan.
  Counters counters;
};

std::string to_text(const WritePlan& plan);
std::string to_text(const Receipt& receipt);
WritePlan parse_plan(std::string_view text);
Receipt parse_receipt(std::string_view text);

}  // namespace mdsio
