// index.json to and from text.
#pragma once

#include <span>
#include <string>

#include <mdsio/index.h>

namespace mdsio {

inline constexpr std::string_view kIndexName = "index.json";
inline constexpr std::uint64_t kMaxIndexBytes = 0xFFFFFFFF;

/// Throws CorruptData that starts with `where` and names the entry and key at fault.
/// The state is left empty where our key is absent, newer, or does not match the shard list.
Index parse_index(const Buffer& text, std::string_view where);
std::string serialize_index(const Index& index);

/// Reads the config block of a shard. Throws CorruptData.
ShardConfig parse_config(Bytes text);

/// A hash of all that the entries say.
std::string fingerprint(std::span<const ShardEntry> shards);

}  // namespace mdsio
