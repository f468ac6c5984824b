// Reading a stored shard from start to end, in little memory.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

enum class HashCheck { kQuickest, kAll };

/// Passes each encoded sample to `on_sample`, in order. Sizes and hashes are checked by the end,
/// so act on the samples only once this returns. Throws NotFound, or CorruptData that names the
/// file.
void scan_shard(Store& store, const ShardEntry& shard, const ByteSink& on_sample,
                HashCheck hashes = HashCheck::kQuickest);

}  // namespace mdsio
