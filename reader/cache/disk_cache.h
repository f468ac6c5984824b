// The cache: folders that any number of processes share, under one limit. docs/cache.md describes
// it. A file is one piece and then a u64, its seal. It is written once and never changes, and is
// not synced, since no bytes are used before their check. Thread-safe.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "reader/cache/ledger.h"
#include "reader/cache/mapping.h"
#include "reader/shard/read_stats.h"

namespace mdsio {

/// A file of the cache, mapped. While it lives, no process evicts the file. It holds no descriptor.
class CachedFile {
 public:
  /// Says whether the bytes are right. `modified` is in nanoseconds, and tells one file of a name
  /// from the next.
  using Check = std::function<bool(Bytes bytes, std::uint64_t seal, std::int64_t modified)>;

  /// Nothing if the file is missing, is not yet of `size`, or fails `check`. A file that another
  /// process is using has passed its check there, and is not checked again.
  static std::optional<CachedFile> open(const std::filesystem::path& path,
                                        std::optional<std::uint64_t> size, const Check& check);
  /// Fills `out` from a file of that size instead, and returns its seal.
  static std::optional<std::uint64_t> read(const std::filesystem::path& path, std::span<char> out,
                                           bool is_direct);
  /// Whether another process has the file mapped.
  static bool is_in_use(const std::filesystem::path& path);
  static bool exists(const std::filesystem::path& path, std::uint64_t size);

  Bytes bytes() const { return mapping_.bytes().substr(0, mapping_.bytes().size() - kSealSize); }
  /// Whether somebody has truncated the file, so that reading its end would fail.
  bool is_truncated() const;

 private:
  friend class DiskCache;
  static constexpr std::size_t kSealSize = 8;

  CachedFile(const File& file, std::uint64_t file_size)
      : path_(file.path().native()), mapping_(file, file_size) {}

  std::string path_;
  Mapping mapping_;
};

class DiskCache {
 public:
  /// Does no I/O. Without a `limit` it is half of the room on the first folder's disk.
  DiskCache(std::vector<std::filesystem::path> folders, std::optional<std::uint64_t> limit);

  std::uint64_t limit() const;
  const std::filesystem::path& first_folder() const { return folders_.front(); }

  struct Entry {
    CacheKey key;
    Bytes bytes;
    std::uint64_t seal = 0;
    CacheQueue queue = CacheQueue::kKept;
    /// What the transient files may take. By default a quarter of the limit.
    std::optional<std::uint64_t> transient_limit;
    bool is_wanted_mapped = false;
    bool is_direct = false;  ///< Bypasses the page cache, where the file system can.
  };
  struct Stored {
    bool had_room = false;
    std::optional<CachedFile> file;
  };
  /// Writes a file into one of our folders, and evicts the oldest ones that are not in use to make
  /// room for it. Throws StoreError.
  Stored store(const std::filesystem::path& folder, const Entry& entry, ReadStats& stats) const;

 private:
  class Eviction;

  bool reserve(const std::filesystem::path& folder, const Entry& entry, ReadStats& stats) const;

  std::vector<std::filesystem::path> folders_;  // Sorted, so that all processes lock the same one.
  bool has_own_limit_;
  mutable std::atomic<std::uint64_t> limit_;
};

}  // namespace mdsio
