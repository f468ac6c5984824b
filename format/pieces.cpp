// The frame around the pieces, and the pieces themselves. piece_table.cpp has the table.
#include "format/pieces.h"

#include <lz4.h>
#include <lz4hc.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <utility>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"
#include "format/hash.h"

namespace mdsio {
namespace {

constexpr int kWindowLog = 20;
static_assert(kPieceSize == 1 << kWindowLog);
constexpr std::uint32_t kLz4Stored = 1U << 31;

// Compresses pieces so that they are valid at any position in a frame. A frame's first blocks are
// not: they rely on the repeat offsets that every frame starts with. In threaded mode, libzstd
// avoids those in each job after the first, because it cannot know what precedes the job. So each
// piece is compressed as a later job of one endless frame.
class ZstdPieces {
 public:
  // Nothing if this libzstd has no threads.
  std::optional<Bytes> compress(int level, Bytes raw, int window_log = kWindowLog) {
    // After an exception `level_` stays 0, so the next piece starts a new frame.
    const bool is_same = std::exchange(level_, 0) == level && window_log_ == window_log;
    window_log_ = window_log;
    if (!is_same && !start_frame(level)) return std::nullopt;
    const Bytes piece = run_job(raw);
    level_ = level;
    return piece;
  }

 private:
  bool start_frame(int level) {
    ZSTD_CCtx* context = context_.get();
    if (context == nullptr) throw std::bad_alloc();
    ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
    // Only one job runs at a time, but with one worker libzstd busy-waits for it between jobs.
    if (ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 2)) != 0) return false;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    // At the default level, 5-byte matches save about 1% of the size but slow decoding by 3 to 15%.
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch,
                           level == ZSTD_CLEVEL_DEFAULT && window_log_ == kWindowLog ? 6 : 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, window_log_);
    ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, kPieceSize);
    ZSTD_CCtx_setParameter(context, ZSTD_c_overlapLog, 1);
    // With any known size, the tables of high levels shrink to fit the window.
    ZSTD_CCtx_setPledgedSrcSize(context, 1ULL << 62);
    run_job("-");
    return true;
  }

  Bytes run_job(Bytes raw) {
    ZSTD_inBuffer in{raw.data(), raw.size(), 0};
    ZSTD_outBuffer out{out_.data(), out_.size(), 0};
    for (std::size_t left = 1; left != 0 || in.pos < in.size;) {
      left = ZSTD_compressStream2(context_.get(), &out, &in, ZSTD_e_flush);
      if (ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation) {
        throw Error(
            "zstd cannot start a thread, or has no memory. Raise `ulimit -u` or `ulimit -v`, or "
            "set MDSIO_THREADS=1");
      }
      if (ZSTD_isError(left) != 0) throw Error(cat("zstd failed: ", ZSTD_getErrorName(left)));
    }
    return {out_.data(), out.pos};
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  Buffer out_{ZSTD_compressBound(kPieceSize)};
  int level_ = 0, window_log_ = 0;
};

// libzstd does not document this behaviour of jobs, so test it. Compress pieces that tempt it to
// use outside state (initial repeat offsets, earlier bytes, earlier tables), join them in reverse
// order, and check that they decompress.
bool zstd_passes_self_test(int level) {
  std::vector<std::string> samples;
  for (const std::string_view period : {"-", "abcd", "12345678", "a longer phrase, "}) {
    std::string& text = samples.emplace_back();
    for (int i = 0; i < 600; ++i) text += i % 97 == 96 ? cat(i) : std::string(period);
  }
  ZstdPieces compressor;
  std::string raw;
  std::string blocks;
  for (std::size_t i = 0; i < 2 * samples.size(); ++i) {
    const std::string& text = samples[i % samples.size()];
    const auto piece = compressor.compress(level, text);
    if (!piece) return false;
    raw.insert(0, text);
    blocks.insert(0, *piece);
  }
  const std::string file =
      cat(frame_header(Codec::Kind::kZstd, raw.size()), blocks, frame_end(Codec::Kind::kZstd));
  std::string back(raw.size(), '\0');
  return ZSTD_decompress(back.data(), back.size(), file.data(), file.size()) == raw.size() &&
         back == raw;
}

Bytes compress_lz4(int level, Bytes raw) {
  thread_local Buffer out(4 + kPieceSize);
  const int size = static_cast<int>(raw.size());
  char* block = out.data() + 4;
  const int packed = level < LZ4HC_CLEVEL_MIN
                         ? LZ4_compress_default(raw.data(), block, size, size - 1)
                         : LZ4_compress_HC(raw.data(), block, size, size - 1, level);
  if (packed == 0) raw.copy(block, size);
  put<std::uint32_t>(out.data(), packed == 0 ? size | kLz4Stored : packed);
  return {out.data(), 4 + static_cast<std::size_t>(packed == 0 ? size : packed)};
}

bool decompress_zstd(Bytes zip, std::span<char> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  thread_local Buffer frame;
  if (!context) throw std::bad_alloc();
  frame.resize(0);
  frame.append(frame_header(Codec::Kind::kZstd, out.size()));
  frame.append(zip);
  frame.append(frame_end(Codec::Kind::kZstd));
  return ZSTD_decompressDCtx(context.get(), out.data(), out.size(), frame.data(), frame.size()) ==
         out.size();
}

// A piece has a block for each slice.
bool decompress_lz4(Bytes zip, std::span<char> out) {
  while (zip.size() >= 4 && !out.empty()) {
    const auto word = load<std::uint32_t>(zip.data());
    const Bytes block = zip.substr(4, word & ~kLz4Stored);
    if ((word & ~kLz4Stored) != block.size() || block.size() > kPieceSize) return false;
    const int size = static_cast<int>(block.size()), room = static_cast<int>(out.size());
    const int written =
        (word & kLz4Stored) != 0 ? size : LZ4_decompress_safe(block.data(), out.data(), size, room);
    if (written < 0 || written > room) return false;
    if ((word & kLz4Stored) != 0) block.copy(out.data(), size);
    zip.remove_prefix(4 + size);
    out = out.subspan(written);
  }
  return zip.empty() && out.empty();
}

Bytes compress(Codec codec, Bytes raw, int window_log) {
  if (codec.kind == Codec::Kind::kLz4) return compress_lz4(codec.level, raw);
  thread_local ZstdPieces compressor;
  return compressor.compress(codec.level, raw, window_log).value();
}

bool decompress_blocks(Codec::Kind kind, Bytes zip, std::span<char> out) {
  return kind == Codec::Kind::kZstd ? decompress_zstd(zip, out) : decompress_lz4(zip, out);
}

}  // namespace

bool writes_pieces(Codec codec) {
  if (codec.kind != Codec::Kind::kZstd) return codec.kind == Codec::Kind::kLz4;
  enum Trial : char { kUntried, kPassed, kFailed };
  static std::array<std::atomic<Trial>, 23> trials;
  std::atomic<Trial>& trial = trials.at(codec.level);
  if (trial == kUntried) trial = zstd_passes_self_test(codec.level) ? kPassed : kFailed;
  return trial == kPassed;
}

std::string frame_header(Codec::Kind kind, std::uint64_t raw_bytes) {
  std::string header;
  if (kind == Codec::Kind::kZstd) {
    append_le<std::uint32_t>(header, ZSTD_MAGICNUMBER);
    header += '\xC0';  // An 8-byte content size; no checksum.
    header += static_cast<char>((kWindowLog - 10) << 3);
    append_le(header, raw_bytes);
  } else {
    append_le<std::uint32_t>(header, 0x184D2204);
    header += '\x68';  // Version 1, independent blocks, a content size.
    header += '\x60';  // Blocks of at most 1 MiB.
    append_le(header, raw_bytes);
    header += static_cast<char>(xxh32(Bytes(header).substr(4)) >> 8);
  }
  return header;
}

Bytes frame_end(Codec::Kind kind) {
  // An empty last block, or lz4's end mark.
  return kind == Codec::Kind::kZstd ? Bytes("\1\0\0", 3) : Bytes("\0\0\0\0", 4);
}

Bytes compress_piece(Codec codec, Bytes raw) { return compress(codec, raw, kWindowLog); }

std::string compress_slices(Codec codec, Bytes raw, std::size_t slice_size, std::string& entries) {
  std::string zip;
  for (std::size_t at = 0; at < raw.size(); at += slice_size) {
    const Bytes slice = raw.substr(at, slice_size);
    // A window of this size has small tables, which are cleared for each slice.
    zip += compress(codec, slice, std::countr_zero(slice_size));
    append_le(entries, static_cast<std::uint32_t>(zip.size()));
    append_le(entries, static_cast<std::uint32_t>(checksum(slice)));
  }
  return zip;
}

bool decompress_slice(Codec::Kind kind, std::uint32_t sum, Bytes zip, std::span<char> out) {
  return decompress_blocks(kind, zip, out) &&
         static_cast<std::uint32_t>(checksum({out.data(), out.size()})) == sum;
}

void decompress_piece(Codec::Kind kind, const Piece& piece, Bytes zip, std::span<char> out) {
  const bool decoded = decompress_blocks(kind, zip, out);
  if (!decoded || checksum({out.data(), out.size()}) != piece.checksum) {
    throw CorruptData(cat("its piece at byte ", piece.zip_begin,
                          decoded ? " fails its checksum" : " does not decompress"));
  }
}

}  // namespace mdsio
