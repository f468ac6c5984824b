// ShardEntry::elements as text, since Mosaic fails on an entry with a key that it does not know.
#pragma once

#include <span>
#include <string>

#include <mdsio/shard.h>

namespace mdsio {

/// For each shard its count, if it has one, and then a space. Empty if none has one.
std::string elements_to_text(std::span<const ShardEntry> shards);
/// Throws CorruptData.
void elements_from_text(std::string_view text, std::span<ShardEntry> shards);

}  // namespace mdsio
