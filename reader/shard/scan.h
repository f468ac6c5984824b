// Reading a stored shard from start to end, in little memory.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "format/pieces.h"

namespace mdsio {

enum class HashCheck { kQuickest, kAll };

/// Whether the index gives the shard a hash that we know.
bool has_hash(const ShardEntry& shard);

/// Passes each encoded sample to `on_sample`, in order. Sizes and hashes are checked by the end,
/// so act on the samples only once this returns. Throws NotFound, or CorruptData that names the
/// file. `on_stored` sees the bytes of the file itself.
void scan_shard(Store& store, const ShardEntry& shard, const ByteSink& on_sample,
                HashCheck hashes = HashCheck::kQuickest, const ByteSink& on_stored = nullptr);

/// The entry of the uncompressed file. In a folder that Mosaic has read from, that file may have
/// taken the place of the compressed one; scan_shard() then reads it.
ShardEntry decompressed(ShardEntry shard);

/// Nothing if the shard has no table of pieces, or a damaged one.
std::optional<PieceTable> read_piece_table(Store& store, const ShardEntry& shard);

/// How many shards are worth scanning at once.
std::size_t scan_threads(const Store& store);

}  // namespace mdsio
