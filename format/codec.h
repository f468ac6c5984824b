// The compression formats of whole files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <mdsio/buffer.h>

namespace mdsio {

struct Codec {
  enum class Kind { kNone, kZstd, kLz4, kGzip, kBzip2, kBrotli, kSnappy };
  Kind kind = Kind::kNone;
  int level = 0;

  /// "", "zstd", "zstd:7" and so on. Throws InvalidArgument, listing the codecs or the levels.
  static Codec parse(std::string_view name);
  /// What follows the last dot of a compressed shard's name.
  std::string_view suffix() const;
};

/// Transforms a stream of bytes and passes the result to a sink. Not thread-safe.
class Transcoder {
 public:
  virtual ~Transcoder() = default;
  virtual void write(Bytes bytes) = 0;
  virtual void finish() = 0;
};

/// Compresses exactly `size` bytes into one plain stream. Not for lz4, which is always in pieces.
std::unique_ptr<Transcoder> make_compressor(Codec codec, std::uint64_t size, ByteSink sink);

/// The same in one call. Without a codec, it copies.
std::string compress(Codec codec, Bytes bytes);

/// Decompresses one or more concatenated streams. Throws CorruptData for damage, for a truncated
/// stream, and as soon as the output exceeds `limit` bytes.
std::unique_ptr<Transcoder> make_decompressor(Codec::Kind kind, std::uint64_t limit, ByteSink sink);

inline constexpr std::uint64_t kLongestCodecHeader = 18;
/// The decompressed size that the start of a zstd or snappy file gives, if it gives one.
std::optional<std::uint64_t> size_in_header(Codec::Kind kind, Bytes header);

/// Decompresses a whole file that must fill `out` exactly. Throws CorruptData.
void decompress(Codec::Kind kind, Bytes file, std::span<char> out);

}  // namespace mdsio
