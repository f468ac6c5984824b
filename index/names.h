// The names of the files in a dataset's folder.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include <mdsio/shard.h>

namespace mdsio {

/// Names the files of `shard`: "shard.00017.mds", or with a random token "shard.00017.<token>.mds",
/// and that with the codec's suffix.
void name_shard(ShardEntry& shard, std::uint64_t number, bool with_token);
/// "index.<revision>.<token>.old"
std::string retired_index_name(std::uint64_t revision);
/// "rejects.<token>.jsonl"
std::string rejects_name();
/// "inputs.<token>.list"
std::string input_list_name();

/// The folder of tags, views and added columns.
inline constexpr std::string_view kHiddenFolder = ".mdsio";
/// ".mdsio/<kind>.<token>.<suffix>"
std::string hidden_name(std::string_view kind, std::string_view suffix);
/// ".mdsio/index.<revision>.<token>.old"
std::string tagged_index_name(std::uint64_t revision);
/// The revision in the name of a retired or tagged index.
std::uint64_t revision_in_name(std::string_view key);

/// Whether the last part of `key` is a name that we or Mosaic give to a shard, compressed or not.
bool is_shard_name(std::string_view key);
/// "a/shard.00017.mds" for "a/shard.00017.mds.sums". Empty if `key` is not the name of a shard's
/// block checksums.
std::string_view shard_of_checksums(std::string_view key);
inline bool is_checksums_name(std::string_view key) { return !shard_of_checksums(key).empty(); }
/// Whether `key` names a shard with a random token, so that no other file has ever had that name.
bool is_unique_shard_name(std::string_view key);
/// Whether the last part of `key` is one that rejects_name() gives.
bool is_rejects_name(std::string_view key);
/// Whether the last part of `key` is a name that we give to any file but index.json.
bool is_our_name(std::string_view key);

/// The names of the files that are stored for `shards`.
std::vector<std::string> files_of(std::span<const ShardEntry> shards);

/// "a/b" for "a/b/c", and "" for "c".
std::string_view folder_of(std::string_view key);
/// "c" for "a/b/c".
std::string_view basename_of(std::string_view key);

using Folders = std::set<std::string, std::less<>>;
/// Whether `key` is at any depth below one of `folders`. The top folder, "", does not count.
bool lies_within(std::string_view key, const Folders& folders);

}  // namespace mdsio
