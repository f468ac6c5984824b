// The cache: folders of CacheFiles that any number of processes share, under one limit.
// docs/cache.md describes it. Thread-safe. Errors are CacheErrors.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reader/cache/cache_file.h"
#include "reader/shard/read_stats.h"

namespace mdsio {

/// Our own folder inside `local`, or if that is empty or holds a dataset, inside $MDSIO_CACHE or
/// the user's cache folder. It is not made here.
std::filesystem::path choose_cache_folder(const std::filesystem::path& local);

/// The name of a shard in the cache. `version_tag` tells shards apart that have no hash.
std::string cache_name(const ShardEntry& shard, std::string_view version_tag);

class DiskCache {
 public:
  /// Does no I/O. Without a `limit` it is half of the room on the first folder's disk.
  DiskCache(std::vector<std::filesystem::path> folders, std::optional<std::uint64_t> limit);

  std::uint64_t limit() const;

  /// The file `name` in one of our folders; a new and empty one if it was missing or damaged.
  /// Evicts the files that were opened longest ago. Nothing if those in use leave no room.
  std::optional<CacheFile> open(const std::filesystem::path& folder, const std::string& name,
                                const CacheLayout& layout, ReadStats& stats) const;

 private:
  bool make_room(std::uint64_t size, ReadStats& stats) const;

  std::vector<std::filesystem::path> folders_;  // Sorted, so that all processes lock the same one.
  mutable std::atomic<std::uint64_t> limit_;
};

}  // namespace mdsio
