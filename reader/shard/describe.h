// Works out the index entry of a shard from its file alone. Thread-safe.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

/// "shard.00000.mds" for that name and for "shard.00000.mds.zstd".
std::string_view raw_name(std::string_view file);

/// Reads all of `file`, and checks every value. Throws CorruptData that gives only the cause.
ShardEntry describe_shard(Store& store, const std::string& file);

}  // namespace mdsio
