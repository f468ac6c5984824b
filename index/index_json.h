// index.json to and from text.
#pragma once

#include <span>
#include <string>

#include <mdsio/index.h>

namespace mdsio {

inline constexpr std::string_view kIndexName = "index.json";
inline constexpr std::string_view kListNotesKey = "mdsio_shard_notes";
inline constexpr std::uint64_t kMaxIndexBytes = 0xFFFFFFFF;

/// Throws CorruptData whose message starts with `where` and names the bad entry and key.
/// The state is left empty if "mdsio" is absent, has a newer version, or does not match the shards.
Index parse_index(const Buffer& text, std::string_view where);
std::string serialize_index(const Index& index);

/// A list of shards that never changes, in the form of an index without a state. Unlike
/// serialize_index(), it keeps the shards' notes, and parse_index() restores them.
std::string serialize_list(Index list);

/// Reads the config block of a shard. Throws CorruptData.
ShardConfig parse_config(Bytes text);

/// A hash of every field of the entries.
std::string fingerprint(std::span<const ShardEntry> shards);

}  // namespace mdsio
