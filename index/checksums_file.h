// Reads and writes the file of block checksums beside a shard. Thread-safe.
//
// The file is stored after its shard, and removed before it. So only the writer that holds a
// shard's name touches its checksums, and checksums without a shard belong to no running writer.
#pragma once

#include <mdsio/store.h>

#include "format/block_checksums.h"

namespace mdsio {

/// Whether `shard` has a file, sound or not.
bool has_checksums_file(Store& store, const ShardEntry& shard);

/// The bytes of the file of `shard`, or nothing if there is none. Throws CorruptData if it is too
/// long for any shard.
std::optional<Object> get_checksums_file(Store& store, const ShardEntry& shard);

/// Nothing if `shard` is compressed, or its file is missing, newer or made for another shard.
/// Throws CorruptData that names the file and the remedy.
std::optional<BlockChecksums> load_block_checksums(Store& store, const ShardEntry& shard);

/// Stores `file` durably, in place of any that an earlier shard of this name left. The caller must
/// have created the shard. After a StoreError it may be called again.
void put_checksums_file(Store& store, const ShardEntry& shard, Bytes file);

}  // namespace mdsio
