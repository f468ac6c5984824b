// Fills the tail, a dataset's last shard, by writing it again with new samples after its own.
#pragma once

#include "writer/shard_writer.h"

namespace mdsio {

/// Copies the samples of `tail` to `shard_writer`, whose shard must be empty, if a sample of
/// `next_bytes` fits after them. Otherwise returns false and leaves `shard_writer` empty.
bool copy_tail(Store& store, const ShardEntry& tail, const Schema& schema, std::uint64_t next_bytes,
               ShardWriter& shard_writer);

/// Stores a copy of `shard` without its first `skip` samples.
ShardEntry rewrite_without(const std::shared_ptr<Store>& store, const ShardEntry& shard,
                           std::uint64_t skip, ShardWriterOptions options);

}  // namespace mdsio
