// The pass over a dataset's shards that verify and add_checksums share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <mdsio/index.h>
#include <mdsio/verify.h>

#include "base/progress.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

struct ShardOutcome {
  std::string problem;  ///< Empty if the shard is sound.
  bool missing = false;
  std::uint64_t pieces = 0;
  bool lacks_checksums = false;  ///< It needs block checksums, and has none.
  bool added_checksums = false;
};

/// Runs on several threads. NotFound and CorruptData become the shard's problem.
using ShardCheck = std::function<ShardOutcome(const ShardFile&)>;

ShardOutcome check_one(Store& store, const ShardEntry& shard, const ShardCheck& check);

/// Runs `check` on every shard of `index`, and returns the outcomes in order. A shard that was
/// replaced and collected meanwhile is no damage: `index` is then read again, and the successor is
/// checked instead.
std::vector<ShardOutcome> check_shards(Store& store, Index& index, const ShardCheck& check,
                                       const Progress::Listener& on_progress);

std::vector<BadShard> bad_shards(const Index& index, const std::vector<ShardOutcome>& outcomes);

}  // namespace mdsio
