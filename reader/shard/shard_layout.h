// How a shard divides into the pieces that are fetched, checked and cached one by one.
// Thread-safe. Damage is a CorruptData that names the file.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "format/block_checksums.h"
#include "format/pieces.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

class ShardLayout {
 public:
  enum class Kind {
    kCompressed,    ///< The pieces of the file's own table.
    kUncompressed,  ///< Equal stretches of a file that is fetched.
    kWhole,         ///< One piece, which is checked by the index's hash.
    kInPlace,       ///< One piece: a local file, whose blocks are checked as they are used.
  };

  /// What must be read to know a layout: the end of a compressed file, or the file that holds the
  /// checksums of an uncompressed one.
  struct Description {
    std::string key;
    Range range;
  };
  /// Nothing if the index says enough. `as_whole` asks for kWhole, where the file is not in place.
  static std::optional<Description> description_of(const ShardFile& file, bool as_whole);

  /// `description` has those bytes, and is empty if there are none.
  ShardLayout(ShardFile file, Bytes description, bool as_whole);

  const ShardFile& file() const { return file_; }
  Kind kind() const { return kind_; }
  const PieceTable& pieces() const { return pieces_; }

  /// The number of the piece that holds the raw byte at `offset`.
  std::uint32_t piece_at(std::uint64_t offset) const {
    std::uint32_t number = guide_[offset >> guide_shift_];
    while (pieces_[number].raw_end <= offset) ++number;
    return number;
  }

  /// Whether checksums that the writer stored vouch for each piece.
  bool has_checksums() const { return kind_ == Kind::kCompressed || sums_; }
  /// The hash that only a reader of the whole shard can check; empty if there is no need or none.
  std::string pending_hash() const;

  /// Checks the stored bytes of a piece. If the file is compressed they are decompressed into
  /// `raw`, which has the piece's size.
  void decode(std::uint32_t number, Bytes stored, std::span<char> raw) const;
  /// The checksum to keep with a piece in the cache, and whether a piece from there is intact.
  std::uint64_t seal(std::uint32_t number, Bytes raw) const;
  bool is_intact(std::uint32_t number, Bytes raw, std::uint64_t seal) const;

  /// For kInPlace: checks the blocks of `shard` from `begin` up to `end`, each at most once.
  void check_in_place(Bytes shard, std::uint64_t begin, std::uint64_t end) const {
    if (is_checked_.empty()) return;
    for (std::uint64_t block = begin >> block_shift_; block << block_shift_ < end; ++block) {
      if (!is_checked_[block].load(std::memory_order_relaxed)) check_block(shard, block);
    }
  }

  /// The part of `shard` that check_in_place() would read, or without checksums those bytes.
  Bytes unchecked(Bytes shard, std::uint64_t begin, std::uint64_t end) const;

  /// Checks the count of samples, which the shard's first bytes hold.
  void check_count(Bytes first_bytes) const;

 private:
  void read_sums(Bytes description);
  void decode_whole(Bytes stored, std::span<char> raw) const;
  void check_block(Bytes shard, std::uint64_t block) const;

  ShardFile file_;
  Kind kind_ = Kind::kWhole;
  PieceTable pieces_;
  std::vector<std::uint32_t> guide_;  // The piece at each multiple of 2^guide_shift_.
  unsigned guide_shift_ = 0, block_shift_ = 0;
  std::optional<BlockChecksums> sums_;
  mutable std::vector<std::atomic<bool>> is_checked_;
};

}  // namespace mdsio
