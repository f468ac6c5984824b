#include "reader/shard/shard_layout.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "format/hash.h"
#include "format/layout.h"
#include "reader/shard/shard_decoder.h"

namespace mdsio {
namespace {

// Smaller pieces waste less on a single sample, and cost more files in the cache. It is a multiple
// of every size of block.
constexpr std::uint64_t kUncompressedPieceSize = 256 << 10;

bool is_in_place(const ShardFile& file) { return !file.remote && !file.entry.zip; }

bool must_be_whole(const ShardFile& file) {
  if (file.entry.raw.bytes <= kLargestReadWhole || *file.ignores_ranges) return true;
  return file.entry.zip ? !file.may_have_pieces() : !file.validate_hash.empty();
}

PieceTable equal_pieces(std::uint64_t size) {
  PieceTable table;
  for (std::uint64_t begin = 0; begin < size; begin += kUncompressedPieceSize) {
    const std::uint64_t end = std::min(size, begin + kUncompressedPieceSize);
    table.push_back({.zip_begin = begin, .zip_end = end, .raw_begin = begin, .raw_end = end});
  }
  return table;
}

}  // namespace

std::optional<ShardLayout::Description> ShardLayout::description_of(const ShardFile& file,
                                                                    bool as_whole) {
  const ShardEntry& entry = file.entry;
  const bool is_whole = as_whole || must_be_whole(file);
  if (entry.zip) {
    return is_whole ? std::nullopt
                    : std::optional(Description{entry.zip->basename, file.trailer()});
  }
  if (file.is_verified || (is_whole && has_hash(entry))) return std::nullopt;
  // A file that a larger shard has left is not damage, so the limit is that of the largest.
  return Description{block_checksums_name(entry),
                     {0, block_checksums_bound({.raw = {.bytes = kMaxShardBytes}})}};
}

ShardLayout::ShardLayout(ShardFile file, Bytes description, bool as_whole)
    : file_(std::move(file)) {
  const ShardEntry& entry = file_.entry;
  if (!entry.zip && !description.empty()) read_sums(description);
  if (is_in_place(file_)) {
    kind_ = Kind::kInPlace;
  } else if (!as_whole && !must_be_whole(file_)) {
    auto table =
        entry.zip ? parse_piece_table(file_.codec(), description, entry.zip->bytes, entry.raw.bytes)
                  : equal_pieces(entry.raw.bytes);
    if (table) {
      kind_ = entry.zip ? Kind::kCompressed : Kind::kUncompressed;
      pieces_ = std::move(*table);
    }
  }
  if (pieces_.empty()) pieces_ = {{.zip_end = entry.file().bytes, .raw_end = entry.raw.bytes}};
  if (sums_ && kind_ == Kind::kInPlace) {
    block_shift_ = std::countr_zero(sums_->block_size);
    is_checked_ = std::vector<std::atomic<bool>>(sums_->sums.size());
  }
  // Several entries for each piece make the scan in piece_at() rare.
  guide_shift_ = std::bit_width(entry.raw.bytes / (16 * pieces_.size()));
  for (std::uint64_t at = 0; at < entry.raw.bytes; at += std::uint64_t{1} << guide_shift_) {
    guide_.push_back(find_piece(pieces_, at));
  }
}

void ShardLayout::read_sums(Bytes description) {
  try {
    sums_ = parse_block_checksums(description, file_.entry);
  } catch (const CorruptData& error) {
    // With a hash, the shard can be read as one that has no checksums.
    if (has_hash(file_.entry)) return;
    throw CorruptData(cat(printable(file_.store->url(block_checksums_name(file_.entry))), ": ",
                          error.what(), ". `mds checksum` makes the file anew"));
  }
}

std::string ShardLayout::pending_hash() const {
  const bool is_checked_when_opened = kind_ == Kind::kWhole || file_.is_verified ||
                                      (kind_ == Kind::kInPlace && must_be_whole(file_));
  if (is_checked_when_opened || (has_checksums() && file_.validate_hash.empty())) return {};
  return file_.hash_for(file_.entry.raw);
}

void ShardLayout::decode(std::uint32_t number, Bytes stored, std::span<char> raw) const {
  const Piece& piece = pieces_[number];
  file_.with_context([&] {
    if (kind_ == Kind::kWhole) return decode_whole(stored, raw);
    if (kind_ == Kind::kCompressed) {
      decompress_piece(file_.codec(), piece, stored, raw);
      file_.stats->bytes_decoded += raw.size();
    } else if (sums_) {
      sums_->check(piece.raw_begin, stored);
    }
    if (number == 0) check_count(file_.entry.zip ? Bytes(raw.data(), raw.size()) : stored);
  });
}

void ShardLayout::decode_whole(Bytes stored, std::span<char> raw) const {
  constexpr std::size_t kBetweenInterrupts = 1 << 20;
  const ShardEntry& entry = file_.entry;
  file_.check_size(stored.size());
  std::size_t filled = 0;
  ShardDecoder decoder(file_, HashCheck::kOne, [&](Bytes bytes) {
    if (entry.zip) filled += bytes.copy(raw.data() + filled, raw.size() - filled);
  });
  for (std::size_t at = 0; at < stored.size(); at += kBetweenInterrupts) {
    decoder.write(stored.substr(at, kBetweenInterrupts));
  }
  decoder.finish();
  const Bytes shard = entry.zip ? Bytes(raw.data(), raw.size()) : stored;
  if (sums_) sums_->check(0, shard);
  // Without a hash, only the checksums of its pieces tell a damaged file from a good one.
  if (entry.zip && !has_hash(entry)) {
    const auto table = parse_piece_table(file_.codec(), stored, stored.size(), shard.size());
    for (const Piece& piece : table.value_or(PieceTable())) {
      file_.check_piece(piece, bytes_of(piece, shard));
    }
  }
  [[maybe_unused]] const ShardView checks_the_offsets(shard, entry.samples);
}

std::uint64_t ShardLayout::seal(std::uint32_t number, Bytes raw) const {
  if (kind_ == Kind::kCompressed) return pieces_[number].checksum;
  return sums_ ? 0 : checksum(raw);
}

bool ShardLayout::is_intact(std::uint32_t number, Bytes raw, std::uint64_t seal) const {
  if (kind_ == Kind::kCompressed) seal = pieces_[number].checksum;
  if (!sums_) return checksum(raw) == seal;
  try {
    sums_->check(pieces_[number].raw_begin, raw);
    return true;
  } catch (const CorruptData&) {
    return false;
  }
}

void ShardLayout::check_block(Bytes shard, std::uint64_t block) const {
  const std::uint64_t offset = block << block_shift_;
  file_.with_context([&] { sums_->check(offset, shard.substr(offset, sums_->block_size)); });
  is_checked_[block].store(true, std::memory_order_relaxed);
}

Bytes ShardLayout::unchecked(Bytes shard, std::uint64_t begin, std::uint64_t end) const {
  if (is_checked_.empty() || begin == end) return shard.substr(begin, end - begin);
  std::uint64_t first = begin >> block_shift_;
  const std::uint64_t last = (end - 1) >> block_shift_;
  while (first <= last && is_checked_[first].load(std::memory_order_relaxed)) ++first;
  return first > last ? Bytes()
                      : shard.substr(first << block_shift_, (last + 1 - first) << block_shift_);
}

void ShardLayout::check_count(Bytes first_bytes) const {
  const std::uint64_t count = first_bytes.size() < 4 ? 0 : load<std::uint32_t>(first_bytes.data());
  if (count != file_.entry.samples) {
    file_.throw_damaged(
        cat("it has ", count, " samples, but the index says ", file_.entry.samples));
  }
}

}  // namespace mdsio
