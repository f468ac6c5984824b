// Pieces: stretches of a zstd or lz4 shard that compress and decompress alone. The file is
//   frame header | piece 0 | … | piece n-1 | end of frame | table, in a skippable frame
// so that any decoder reads it whole. docs/format.md gives the bytes. All of this is thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/buffer.h>

#include "format/codec.h"

namespace mdsio {

/// No piece holds more raw bytes. At this size zstd's output is about 2% larger than a plain frame.
inline constexpr std::size_t kPieceSize = 1 << 20;
/// The shard's header is cut smaller, because a range read needs only two of its offsets.
inline constexpr std::size_t kHeaderPieceSize = 128 << 10;
/// For random access, pieces can be made of slices, each of which decompresses alone too. The user
/// knows their size as `piece_size`.
inline constexpr std::size_t kSmallestSlice = 1 << 10;

struct Piece {
  std::uint64_t zip_begin = 0, zip_end = 0;  ///< In the file.
  std::uint64_t raw_begin = 0, raw_end = 0;  ///< In the uncompressed shard.
  std::uint64_t checksum = 0;                ///< Of the raw bytes.
  std::uint32_t slice_size = 0;              ///< 0 if it has no slices.
  std::uint32_t first_slice = 0;             ///< Its number in the file.
};

/// The part of the decompressed `shard` that `piece` holds.
inline Bytes bytes_of(const Piece& piece, Bytes shard) {
  return shard.substr(piece.raw_begin, piece.raw_end - piece.raw_begin);
}

/// The pieces of a file, in order, covering the whole shard.
using PieceTable = std::vector<Piece>;

/// True for lz4, and for zstd where this libzstd passes a trial of pieces at that level.
bool writes_pieces(Codec codec);
/// What precedes the first piece.
std::string frame_header(Codec::Kind kind, std::uint64_t raw_bytes);
/// Compresses 1 to kPieceSize bytes. The result is valid until this thread's next call.
/// zstd keeps a thread for each caller, so a thread that may fork must leave this to a TaskGroup.
Bytes compress_piece(Codec codec, Bytes raw);
/// The same in slices. Appends their entries to `entries`.
std::string compress_slices(Codec codec, Bytes raw, std::size_t slice_size, std::string& entries);
/// What ends the frame.
Bytes frame_end(Codec::Kind kind);
/// All that follows the last piece: the end of the frame, the entries of any slices, and the table.
std::string frame_trailer(Codec::Kind kind, const PieceTable& table, Bytes slices = {});

/// So many bytes from the end of a file hold its table, if it has one.
std::uint64_t piece_table_bound(std::uint64_t raw_bytes);
/// Reads the table from `tail`, the last bytes of a file of `zip_bytes` that holds `raw_bytes`.
/// Nothing if there is none, or it is damaged or of a newer version: read the file whole then.
std::optional<PieceTable> parse_piece_table(Codec::Kind kind, Bytes tail, std::uint64_t zip_bytes,
                                            std::uint64_t raw_bytes);
/// The number of the piece that holds the raw byte at `offset`.
std::size_t find_piece(const PieceTable& table, std::uint64_t offset);
/// Decompresses the piece's bytes `zip` into `out`, of the piece's raw size, and checks its
/// checksum. Throws CorruptData.
void decompress_piece(Codec::Kind kind, const Piece& piece, Bytes zip, std::span<char> out);

/// A slice's entry is where it ends in its piece, and the low half of its checksum.
inline constexpr std::size_t kSliceEntrySize = 8;
/// Where the entries of the slices begin in the file.
std::uint64_t slices_position(Codec::Kind kind, const PieceTable& table);
/// False unless `zip` decompresses to all of `out`, and that has the checksum `sum`.
bool decompress_slice(Codec::Kind kind, std::uint32_t sum, Bytes zip, std::span<char> out);

}  // namespace mdsio
