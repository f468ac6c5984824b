// The checksums of an uncompressed shard's blocks. They are stored in a file beside the shard, so
// that its own bytes stay Mosaic's. docs/format.md gives the bytes. Plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/shard.h>

namespace mdsio {

/// A file of up to this size is always read whole, so its hash can be checked before it is used.
inline constexpr std::uint64_t kLargestReadWhole = 1 << 20;
inline constexpr std::uint32_t kChecksumBlockSize = 16 << 10;

/// Whether `shard` is uncompressed, and either larger than kLargestReadWhole or without a hash.
bool needs_block_checksums(const ShardEntry& shard);
inline constexpr std::string_view kChecksumsSuffix = ".sums";

/// "shard.00017.mds.sums"
std::string block_checksums_name(const ShardEntry& shard);
/// No valid file of checksums for `shard` is longer.
std::uint64_t block_checksums_bound(const ShardEntry& shard);

struct BlockChecksums {
  /// A power of two from 4 KiB to 128 KiB. The last block may be shorter.
  std::uint32_t block_size = kChecksumBlockSize;
  /// The low 32 bits of each block's checksum().
  std::vector<std::uint32_t> sums;

  /// Checks `bytes`, which are whole blocks from `offset` in the shard on. Throws CorruptData that
  /// says which block fails; the caller adds which file.
  void check(std::uint64_t offset, Bytes bytes) const;
  /// The same for a whole shard, given the sums of its bytes at this block size.
  void check(const BlockChecksums& actual) const;
};

/// Computes the checksums of a shard that arrives in parts of any size. Not thread-safe.
class BlockChecksumsBuilder {
 public:
  explicit BlockChecksumsBuilder(std::uint32_t block_size = kChecksumBlockSize)
      : result_{.block_size = block_size} {}

  void update(Bytes bytes);
  /// Ends the last block. Call it once.
  BlockChecksums finish();

 private:
  BlockChecksums result_;
  std::string partial_;  // The start of a block whose end has not arrived.
};

/// The file for `checksums`, which must be those of `shard`.
std::string serialize_block_checksums(const BlockChecksums& checksums, const ShardEntry& shard);

/// Whether `file` is sound, and of a version that a later release writes.
bool is_newer_block_checksums(Bytes file);

/// Nothing if `file` is of a newer version, or was made for another shard: one of another size, or
/// with another value for a hash that both name. Throws CorruptData if it is damaged.
std::optional<BlockChecksums> parse_block_checksums(Bytes file, const ShardEntry& shard);

}  // namespace mdsio
