// Filling a dataset's last shard: it is written again with new samples after its own.
#pragma once

#include "writer/shard_writer.h"

namespace mdsio {

/// Copies the samples of `tail` to `shard_writer`, whose shard must be empty, if a sample of
/// `next_bytes` fits after them. Otherwise returns false and leaves the shard_writer empty.
bool copy_tail(Store& store, const ShardEntry& tail, const Schema& schema, std::uint64_t next_bytes,
               ShardWriter& shard_writer);

/// Stores the samples of `shard` but the first `skip` as a new shard.
ShardEntry restage_without(const std::shared_ptr<Store>& store, const ShardEntry& shard,
                           std::uint64_t skip, ShardWriterOptions options);

}  // namespace mdsio
