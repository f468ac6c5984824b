// The names of the files in the cache. Plain values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <mdsio/shard.h>

namespace mdsio {

using ShardId = std::array<std::uint64_t, 2>;

/// Whether the index's hashes tell the shard from all others, wherever it is stored.
bool is_named_by_hash(const ShardEntry& shard);
/// `version` tells shards apart that their hashes do not.
ShardId shard_id(const ShardEntry& shard, std::string_view version);

struct CacheKey {
  enum class Form : std::uint32_t { kRaw, kStored };
  /// In place of the number of a piece: the whole shard, its layout's description, and the right to
  /// check its hash, which is claimed but has no file.
  static constexpr std::uint32_t kWhole = 0xFFFFF, kDescription = 0xFFFFE, kHashCheck = 0xFFFFD;

  ShardId shard{};
  std::uint32_t piece = 0;
  Form form = Form::kRaw;

  /// "3f/3f…c1.17.raw". The subfolders keep each folder within what any file system can list.
  std::string name() const;
  /// The key of the file `basename`. Nothing if that is not one of ours.
  static std::optional<CacheKey> parse(const std::string& basename);
};

}  // namespace mdsio
