// One shard in the cache, decompressed, and filled a block at a time by any number of processes:
//
//   u64 seal | u64 trailer checksum | u64 trailer size | u64 checksum[blocks] | trailer | padding |
//   the shard
//
// A checksum is stored with its lowest bit set, and is 0 until its bytes are written. The trailer
// is the end of the stored file, which holds its piece table. The seal says that the whole shard
// matched the index's hash. Nothing is synced, since no bytes are used before they match their
// checksum. Thread-safe.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include <mdsio/shard.h>

#include "reader/cache/cache_lock.h"
#include "reader/cache/mapping.h"

namespace mdsio {

/// The size of a block, in a shard that has no pieces.
inline constexpr std::uint64_t kBlockSize = 128 << 10;

constexpr std::uint64_t stored_checksum(std::uint64_t checksum) { return checksum | 1; }

struct CacheLayout {
  explicit CacheLayout(const ShardEntry& shard);

  std::uint64_t trailer_capacity;
  std::uint64_t max_blocks;
  std::uint64_t trailer_offset;
  std::uint64_t shard_offset;
  std::uint64_t file_size;
};

/// While it lives, no process evicts the file. It holds no descriptor.
class CacheFile {
 public:
  /// Nothing if the file is missing, is of the wrong size, or is being evicted.
  static std::optional<CacheFile> open(const std::filesystem::path& path,
                                       const CacheLayout& layout);
  /// Replaces what is at `path`. The caller must hold the folder's lock.
  static CacheFile create(const std::filesystem::path& path, const CacheLayout& layout);
  /// Removes the file unless it is in use. The caller must hold the folder's lock.
  static bool evict(const std::filesystem::path& path);

  Bytes shard() const { return mapping_.bytes().substr(layout_.shard_offset); }
  std::uint64_t checksum_of(std::size_t block) const;
  /// Nothing until it is stored, or if it is damaged.
  std::optional<std::string> trailer() const;
  /// Whether the blocks as they are now were found to match the index's hash by `algorithm`.
  bool is_sealed(std::string_view algorithm) const;
  /// Whether somebody has truncated the file, so that reading its end would be fatal.
  bool is_truncated() const;
  /// Removes the file, whose contents are wrong.
  void discard() const;

  /// Write access, for one thread. Its locks end with it. Throws CacheError.
  class Editor {
   public:
    explicit Editor(const CacheFile& file);

    bool try_lock(std::size_t block) const;
    bool try_lock_all() const;
    /// Throws CacheError if nothing was written for kLockTimeout.
    void require_progress() const;

    /// These need the lock of the blocks that they change; the trailer needs all.
    void write(std::uint64_t offset, Bytes bytes) const;
    void set_checksum(std::size_t block, std::uint64_t stored) const;
    void set_trailer(Bytes trailer) const;
    void seal(std::string_view algorithm) const;

   private:
    void write_at(std::uint64_t position, Bytes bytes) const;
    void write_word(std::uint64_t position, std::uint64_t word) const;

    const CacheFile& cached_;
    LockingFile file_;
  };

 private:
  CacheFile(const File& file, const CacheLayout& layout);
  std::uint64_t word_at(std::uint64_t position) const;
  std::uint64_t seal_for(std::string_view algorithm) const;
  File reopen() const;

  std::filesystem::path path_;
  ino_t inode_;
  CacheLayout layout_;
  Mapping mapping_;
};

}  // namespace mdsio
