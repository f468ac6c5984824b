// Reads small parts of a shard whose pieces have slices, past the cache. Not thread-safe.
#pragma once

#include "base/file.h"
#include "reader/shard/shard_layout.h"

namespace mdsio {

class SliceReader {
 public:
  /// `layout` must outlive it. All of this throws StoreError and CorruptData.
  explicit SliceReader(const ShardLayout& layout);

  /// Appends the shard's bytes from `begin` up to `end` to `out`. The last slice is kept, so rising
  /// positions decompress none twice.
  void append(std::uint64_t begin, std::uint64_t end, Buffer& out);

 private:
  /// Decompresses those of `piece` that hold these bytes.
  void load(const Piece& piece, std::uint64_t begin, std::uint64_t end);
  void read(Range range, Buffer& out) const;

  const ShardLayout& layout_;
  std::optional<File> local_;
  Buffer entries_, stored_, raw_;
  std::uint64_t raw_begin_ = 0;  // Where `raw_` lies in the shard.
};

/// Checks that each slice of `piece` decompresses alone, from the file's bytes.
void check_slices(const ShardFile& file, const Piece& piece, Bytes entries, Bytes zip);

}  // namespace mdsio
