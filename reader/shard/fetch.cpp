#include "reader/shard/fetch.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "reader/shard/piece_assembler.h"
#include "reader/shard/shard_decoder.h"

namespace mdsio {
namespace {

// Fills the missing blocks from the whole stored file.
class WholeFile {
 public:
  WholeFile(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim)
      : file_(file),
        entry_(file.entry),
        blocks_(blocks),
        claim_(claim),
        decoder_(file, HashCheck::kOne, [this](Bytes raw) { store(raw); }) {
    claim_.divide({});
    missing_ = claim_.missing();
  }

  bool is_needed() const { return !missing_.empty(); }

  void write(Bytes bytes) {
    decoder_.write(bytes);
    const std::uint64_t size = entry_.file().bytes;
    const std::uint64_t trailer_at = size - std::min(size, CacheLayout(entry_).trailer_capacity);
    if (read_ + bytes.size() > trailer_at) {
      trailer_ += bytes.substr(trailer_at - std::min(trailer_at, read_));
    }
    read_ += bytes.size();
  }

  // Returns whether a hash has vouched for every block.
  bool finish() {
    decoder_.finish();
    if (entry_.zip && !has_hash(entry_)) check_pieces();
    for (const std::size_t block : missing_) claim_.finish(block);
    return has_hash(entry_) && missing_.size() == blocks_.table().size();
  }

 private:
  // Skips the blocks that are ready, since other threads may be reading them.
  void store(Bytes raw) {
    const std::uint64_t begin = stored_, end = stored_ += raw.size();
    while (next_ < missing_.size()) {
      const Piece& first = blocks_.table()[missing_[next_]];
      const std::uint64_t from = std::max(begin, first.raw_begin);
      std::uint64_t to = from;
      for (; next_ < missing_.size(); ++next_) {
        const Piece& block = blocks_.table()[missing_[next_]];
        if (block.raw_begin > to) break;
        to = std::min(end, block.raw_end);
        if (block.raw_end > end) break;
      }
      if (to > from) claim_.write(from, raw.substr(from - begin, to - from));
      if (to == end) break;
    }
  }

  // Without a hash, only the checksums of its pieces tell a damaged file from a good one.
  void check_pieces() const {
    const auto table = parse_piece_table(file_.codec(), trailer_, read_, entry_.raw.bytes);
    for (const Piece& piece :
         table.value_or(blocks_.has_pieces() ? blocks_.table() : PieceTable{})) {
      file_.check_piece(piece, bytes_of(piece, blocks_.shard()));
    }
  }

  const ShardFile& file_;
  const ShardEntry& entry_;
  Blocks& blocks_;
  Blocks::Claim& claim_;
  ShardDecoder decoder_;
  std::vector<std::size_t> missing_;
  std::size_t next_ = 0;  // In missing_.
  std::uint64_t read_ = 0, stored_ = 0;
  std::string trailer_;
};

// False if the block is a piece that fails its check.
bool store_block(const ShardFile& file, const Piece& piece, std::size_t block, Bytes stored,
                 Blocks::Claim& claim, BufferPool& buffers) {
  if (!file.entry.zip) {
    claim.write(piece.raw_begin, stored);
    claim.finish(block, checksum(stored));
    return true;
  }
  const std::size_t size = piece.raw_end - piece.raw_begin;
  char* place = claim.place(piece.raw_begin, size);
  const auto scratch = place == nullptr ? buffers.take(std::max(size, kPieceSize)) : nullptr;
  try {
    decompress_piece(file.codec(), piece, stored, {scratch ? scratch->data() : place, size});
  } catch (const CorruptData&) {
    return false;
  }
  file.stats->bytes_decoded += size;
  if (scratch) claim.write(piece.raw_begin, {scratch->data(), size});
  claim.finish(block, piece.checksum);
  return true;
}

}  // namespace

bool fetch_range(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim, BlockRange range,
                 BufferPool& buffers) {
  const PieceTable& table = blocks.table();
  const std::uint64_t begin = table[range.first].zip_begin;
  const std::shared_ptr<Buffer> scratch = buffers.take(kPieceSize);
  PieceAssembler pieces({&table[range.first], range.end - range.first},
                        PieceAssembler::Input::kStored, *scratch);
  bool good = true;
  file.read({begin, table[range.end - 1].zip_end - begin}, [&](std::uint64_t offset, Bytes bytes) {
    check_interrupt();
    pieces.write(offset, bytes, [&](const Piece& piece, Bytes stored) {
      good = good && store_block(file, piece, &piece - table.data(), stored, claim, buffers);
    });
  });
  return good && pieces.is_done();
}

bool fetch_whole(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim) {
  WholeFile whole(file, blocks, claim);
  if (!whole.is_needed()) return false;
  file.read({}, [&](std::uint64_t, Bytes bytes) { whole.write(bytes); });
  return whole.finish();
}

bool fetch_first(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim) {
  const ShardEntry& entry = file.entry;
  const std::uint64_t size = entry.file().bytes;
  const std::uint64_t length =
      std::min(size, entry.zip ? CacheLayout(entry).trailer_capacity : kBlockSize);
  const Range range{entry.zip ? size - length : 0, length};
  Buffer part;
  std::optional<WholeFile> whole;
  file.read(range, [&](std::uint64_t offset, Bytes bytes) {
    if (!whole && (offset < range.offset || part.size() + bytes.size() > length)) {
      *file.ignores_ranges = true;
      whole.emplace(file, blocks, claim);
      if (part.size() != 0) whole->write(part.view());
    }
    whole ? whole->write(bytes) : part.append(bytes);
  });
  if (whole) return whole->finish();
  if (part.size() < length) {
    file.throw_damaged(cat("it has fewer than the ", size, " bytes that the index says"));
  }
  claim.divide(entry.zip ? part.view() : Bytes());
  if (!entry.zip && !blocks.is_ready({0, 1})) {
    claim.write(0, part.view());
    claim.finish(0);
  }
  return false;
}

}  // namespace mdsio
