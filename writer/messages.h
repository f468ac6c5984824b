// The messages of a distributed write: the driver sends a plan, and each task returns a receipt.
// Parsing throws InvalidArgument for damaged JSON or a newer version.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/writer.h>

namespace mdsio {

struct WritePlan {
  std::string write;      ///< The random id of this write.
  WriterOptions options;  ///< Only those that tasks need to store shards.
};

using Counters = std::map<std::string, std::uint64_t>;

struct Receipt {
  std::string write;
  std::uint64_t partition = 0;
  Columns columns;                 ///< Empty unless the plan has none.
  std::vector<ShardEntry> shards;  ///< Without their config, which follows from the plan.
  Counters counters;
};

std::string to_text(const WritePlan& plan);
std::string to_text(const Receipt& receipt);
WritePlan parse_plan(std::string_view text);
Receipt parse_receipt(std::string_view text);

}  // namespace mdsio
