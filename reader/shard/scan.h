// Reads a shard from start to end in little memory, without the cache. Thread-safe.
//
// Errors are StoreErrors, such as NotFound, and CorruptData that names the file.
#pragma once

#include "reader/shard/shard_file.h"

namespace mdsio {

/// Passes each encoded sample to `on_sample`, in order. Sizes and hashes are checked by the end,
/// so act on the samples only once this returns. A shard without a hash is checked against its
/// pieces' or blocks' checksums, if it has those.
void scan_shard(Store& store, const ShardEntry& shard, const ByteSink& on_sample);

/// Checks all that can be checked: every hash, every value, and each piece decompressed alone, as
/// a range read would. Returns the number of pieces. `on_raw`, if given, takes the decompressed
/// shard, for a caller that checks or makes its block checksums. `on_config` takes the shard's own
/// settings, before its first sample is checked.
std::size_t verify_shard(const ShardFile& file, const ByteSink& on_raw = nullptr,
                         const ByteSink& on_config = nullptr);

/// How many shards are worth scanning at once.
std::size_t scan_threads(const Store& store);

}  // namespace mdsio
