// The table of pieces, last in the file:
//   u32 skippable-frame magic | u32 size of the rest
//   in version 2, for each slice: u32 compressed end in its piece | u32 checksum
//   for each piece: u64 compressed end | u32 raw end | u64 checksum
//   u64 checksum of the entries | u32 length of the entries | u16 version | u16 log2 of a slice
//   "MDSP"
#include <algorithm>
#include <bit>

#include "base/endian.h"
#include "format/hash.h"
#include "format/pieces.h"

namespace mdsio {
namespace {

constexpr std::uint32_t kSkippableMagic = 0x184D2A5D;
constexpr std::uint32_t kVersion = 1, kVersionWithSlices = 2;
constexpr Bytes kMagic = "MDSP";
constexpr std::size_t kSkippableHeaderSize = 8;
constexpr std::size_t kEntrySize = 20;
constexpr std::size_t kFooterSize = 20;

}  // namespace

std::string frame_trailer(Codec::Kind kind, const PieceTable& table, Bytes slices) {
  std::string entries;
  for (const Piece& piece : table) {
    append_le(entries, piece.zip_end);
    append_le(entries, static_cast<std::uint32_t>(piece.raw_end));
    append_le(entries, piece.checksum);
  }
  std::string out(frame_end(kind));
  append_le(out, kSkippableMagic);
  append_le(out, static_cast<std::uint32_t>(slices.size() + entries.size() + kFooterSize));
  out += slices;
  out += entries;
  append_le(out, checksum(entries));
  append_le(out, static_cast<std::uint32_t>(entries.size()));
  const std::uint32_t shift = slices.empty() ? 0 : std::countr_zero(table.front().slice_size);
  append_le(out, slices.empty() ? kVersion : kVersionWithSlices | shift << 16);
  return out += kMagic;
}

std::uint64_t piece_table_bound(std::uint64_t raw_bytes) {
  // The index does not say how much of a shard is header, so assume that all of it is.
  return (raw_bytes / kHeaderPieceSize + 2) * kEntrySize + kFooterSize;
}

std::optional<PieceTable> parse_piece_table(Codec::Kind kind, Bytes tail, std::uint64_t zip_bytes,
                                            std::uint64_t raw_bytes) {
  if (kind != Codec::Kind::kZstd && kind != Codec::Kind::kLz4) return std::nullopt;
  if (tail.size() < kFooterSize || !tail.ends_with(kMagic)) return std::nullopt;
  const char* footer = tail.end() - kFooterSize;
  const std::size_t length = load<std::uint32_t>(footer + 8);
  const auto version = load<std::uint16_t>(footer + 12), shift = load<std::uint16_t>(footer + 14);
  const bool has_slices = version == kVersionWithSlices &&
                          shift >= std::countr_zero(kSmallestSlice) &&
                          shift < std::countr_zero(kPieceSize);
  if (!(has_slices || (version == kVersion && shift == 0)) || length % kEntrySize != 0 ||
      length > tail.size() - kFooterSize) {
    return std::nullopt;
  }
  const Bytes entries(footer - length, length);
  if (checksum(entries) != load<std::uint64_t>(footer)) return std::nullopt;

  PieceTable table;
  Piece last{.zip_end = frame_header(kind, raw_bytes).size()};
  std::uint32_t slices = 0;
  for (std::size_t at = 0; at < length; at += kEntrySize) {
    last = {.zip_begin = last.zip_end,
            .zip_end = load<std::uint64_t>(&entries[at]),
            .raw_begin = last.raw_end,
            .raw_end = load<std::uint32_t>(&entries[at + 8]),
            .checksum = load<std::uint64_t>(&entries[at + 12]),
            .slice_size = has_slices ? 1U << shift : 0,
            .first_slice = slices};
    if (last.zip_end <= last.zip_begin || last.zip_end - last.zip_begin > 2 * kPieceSize ||
        last.raw_end <= last.raw_begin || last.raw_end - last.raw_begin > kPieceSize) {
      return std::nullopt;
    }
    if (has_slices) slices += ((last.raw_end - last.raw_begin - 1) >> shift) + 1;
    table.push_back(last);
  }
  const std::uint64_t trailer = frame_end(kind).size() + kSkippableHeaderSize +
                                slices * kSliceEntrySize + length + kFooterSize;
  if (table.empty() || last.raw_end != raw_bytes || last.zip_end + trailer != zip_bytes) {
    return std::nullopt;
  }
  return table;
}

std::uint64_t slices_position(Codec::Kind kind, const PieceTable& table) {
  return table.back().zip_end + frame_end(kind).size() + kSkippableHeaderSize;
}

std::size_t find_piece(const PieceTable& table, std::uint64_t offset) {
  return std::ranges::upper_bound(table, offset, {}, &Piece::raw_end) - table.begin();
}

}  // namespace mdsio
