// Finds the uncompressed sizes that an index leaves out. Mosaic does not need them to read, so
// scripts that write an index by hand put 0 there.
#pragma once

#include <span>

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

inline bool lacks_raw_size(const ShardEntry& shard) { return shard.zip && shard.raw.bytes == 0; }

/// Takes each such size from the shard's file, and returns how many were lacking. Readers then hold
/// the file to that size, as they would to the index's. It stays 0 if the file is missing or gives
/// no possible size, so that the shard can still be named and deleted. Throws StoreError.
std::size_t measure_raw_sizes(Store& store, std::span<ShardEntry> shards);

}  // namespace mdsio
