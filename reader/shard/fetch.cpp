#include "reader/shard/fetch.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"

namespace mdsio {
namespace {

// Takes a stored file from its first byte to its last.
class WholeFile {
 public:
  WholeFile(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim)
      : origin_(origin),
        entry_(origin.entry),
        blocks_(blocks),
        claim_(claim),
        hash_(origin.hash_for(entry_.file())) {
    claim_.cut({});
    missing_ = claim_.missing();
    if (!hash_.empty()) hasher_ = Hasher::create(hash_);
    if (entry_.zip) {
      tail_size_ = std::min(CacheLayout(entry_).tail_capacity, entry_.zip->bytes);
      decoder_ = make_decompressor(origin.codec(), entry_.raw.bytes, [this](Bytes raw) {
        origin_.stats->bytes_decoded += raw.size();
        store(raw);
      });
    }
  }

  bool is_needed() const { return !missing_.empty(); }

  void write(Bytes bytes) {
    check_interrupt();
    const std::uint64_t size = entry_.file().bytes;
    if (bytes.size() > size - read_) {
      origin_.refuse(cat("the file has more than the ", size, " bytes that the index says"));
    }
    if (const std::uint64_t tail_at = size - tail_size_; read_ + bytes.size() > tail_at) {
      tail_ += bytes.substr(tail_at - std::min(tail_at, read_));
    }
    read_ += bytes.size();
    if (hasher_) hasher_->update(bytes);
    if (decoder_) {
      origin_.naming([&] { decoder_->write(bytes); });
    } else {
      store(bytes);
    }
  }

  bool finish() {
    origin_.check_size(read_);
    if (hasher_) origin_.check_hash(entry_.file(), hash_, hasher_->hex());
    if (decoder_) origin_.naming([&] { decoder_->finish(); });
    if (stored_ != entry_.raw.bytes) {
      origin_.refuse(
          cat("the file holds ", stored_, " bytes, but the index says ", entry_.raw.bytes));
    }
    if (!hasher_ && decoder_) check_pieces();
    for (const std::size_t block : missing_) claim_.finish(block);
    return hasher_ && missing_.size() == blocks_.table().size();
  }

 private:
  // Ready blocks are being read, so they are passed over.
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
    const auto table = parse_piece_table(origin_.codec(), tail_, read_, entry_.raw.bytes);
    for (const Piece& piece :
         table.value_or(blocks_.has_pieces() ? blocks_.table() : PieceTable{})) {
      const Bytes raw = blocks_.shard().substr(piece.raw_begin, piece.raw_end - piece.raw_begin);
      if (checksum(raw) != piece.checksum) {
        origin_.refuse(cat("the piece at byte ", piece.zip_begin, " fails its checksum"));
      }
    }
  }

  const ShardFile& origin_;
  const ShardEntry& entry_;
  Blocks& blocks_;
  Blocks::Claim& claim_;
  std::string hash_;
  std::unique_ptr<Hasher> hasher_;
  std::unique_ptr<Transcoder> decoder_;
  std::vector<std::size_t> missing_;
  std::size_t next_ = 0;  // In missing_.
  std::uint64_t read_ = 0, stored_ = 0, tail_size_ = 0;
  std::string tail_;
};

// False if the block is a piece that fails its check.
bool store_block(const ShardFile& origin, const Piece& piece, std::size_t block, Bytes stored,
                 Blocks::Claim& claim, BufferPool& buffers) {
  if (!origin.entry.zip) {
    claim.write(piece.raw_begin, stored);
    claim.finish(block, checksum(stored));
    return true;
  }
  const std::size_t size = piece.raw_end - piece.raw_begin;
  char* place = claim.place(piece.raw_begin, size);
  const auto scratch = place == nullptr ? buffers.take(std::max(size, kPieceSize)) : nullptr;
  try {
    decompress_piece(origin.codec(), piece, stored, {scratch ? scratch->data() : place, size});
  } catch (const CorruptData&) {
    return false;
  }
  origin.stats->bytes_decoded += size;
  if (scratch) claim.write(piece.raw_begin, {scratch->data(), size});
  claim.finish(block, piece.checksum);
  return true;
}

}  // namespace

bool fetch_run(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim, BlockRange run,
               BufferPool& buffers) {
  const PieceTable& table = blocks.table();
  const std::uint64_t begin = table[run.first].zip_begin;
  std::size_t block = run.first;
  bool good = true;
  std::shared_ptr<Buffer> partial;  // What has arrived of `block`.
  origin.read({begin, table[run.end - 1].zip_end - begin}, [&](std::uint64_t offset, Bytes bytes) {
    check_interrupt();
    while (good && block < run.end) {
      const Piece& piece = table[block];
      const std::size_t size = piece.zip_end - piece.zip_begin;
      const std::size_t have = partial ? partial->size() : 0;
      const std::uint64_t wanted = piece.zip_begin + have;
      if (wanted < offset || wanted - offset >= bytes.size()) return;
      Bytes stored = bytes.substr(wanted - offset, size - have);
      if (stored.size() < size) {
        if (!partial) (partial = buffers.take(std::min(size, kPieceSize)))->resize(0);
        partial->append(stored);
        if (partial->size() < size) return;
        stored = partial->view();
      }
      good = store_block(origin, piece, block++, stored, claim, buffers);
      if (partial) partial->resize(0);
    }
  });
  return good && block == run.end;
}

bool fetch_whole(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim) {
  WholeFile file(origin, blocks, claim);
  if (!file.is_needed()) return false;
  origin.read({}, [&](std::uint64_t, Bytes bytes) { file.write(bytes); });
  return file.finish();
}

bool fetch_first(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim) {
  const ShardEntry& entry = origin.entry;
  const std::uint64_t size = entry.file().bytes;
  const std::uint64_t length =
      std::min(size, entry.zip ? CacheLayout(entry).tail_capacity : kBlockSize);
  const Range range{entry.zip ? size - length : 0, length};
  Buffer part;
  std::optional<WholeFile> whole;
  origin.read(range, [&](std::uint64_t offset, Bytes bytes) {
    if (!whole && (offset < range.offset || part.size() + bytes.size() > length)) {
      *origin.ignores_ranges = true;
      whole.emplace(origin, blocks, claim);
      if (part.size() != 0) whole->write(part.view());
    }
    whole ? whole->write(bytes) : part.append(bytes);
  });
  if (whole) return whole->finish();
  if (part.size() < length) {
    origin.refuse(cat("the file is shorter than the ", size, " bytes that the index says"));
  }
  claim.cut(entry.zip ? part.view() : Bytes());
  if (!entry.zip && !blocks.is_ready({0, 1})) {
    claim.write(0, part.view());
    claim.finish(0);
  }
  return false;
}

}  // namespace mdsio
