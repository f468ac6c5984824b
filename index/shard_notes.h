// ShardEntry's `elements` and `piece_size` as text, since Mosaic fails on an entry with a key that
// it does not know.
#pragma once

#include <span>
#include <string>

#include <mdsio/shard.h>

namespace mdsio {

/// For each shard any elements, any piece size after a slash, and a space. Empty if none has
/// either.
std::string notes_to_text(std::span<const ShardEntry> shards);
/// Throws CorruptData.
void notes_from_text(std::string_view text, std::span<ShardEntry> shards);

}  // namespace mdsio
