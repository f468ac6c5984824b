#include <brotli/decode.h>
#include <bzlib.h>
#include <lz4frame.h>
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include <new>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/codec.h"
#include "format/pump.h"

namespace mdsio {
namespace {

[[noreturn]] void damaged(std::string_view codec, std::string_view cause) {
  throw CorruptData(cat("its ", codec, " data is damaged: ", cause));
}

[[noreturn]] void too_large(std::uint64_t limit) {
  throw CorruptData(cat("it decompresses to more than ", limit, " bytes"));
}

void allocated(bool worked) {
  if (!worked) throw std::bad_alloc();
}

class Decompressor : public Pump {
 public:
  using Pump::Pump;
  void finish() override {
    if (!ended()) throw CorruptData("its compressed data is cut short");
  }
};

class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(ByteSink sink) : Decompressor(std::move(sink)) {
    allocated(context_ != nullptr);
  }
  ~ZstdDecompressor() override { ZSTD_freeDCtx(context_); }

 private:
  Step step(Bytes in, std::span<char> out, bool /*last*/) override {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t left = ZSTD_decompressStream(context_, &output, &input);
    if (ZSTD_isError(left) != 0) damaged("zstd", ZSTD_getErrorName(left));
    return {input.pos, output.pos, left == 0};
  }
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

class Lz4Decompressor final : public Decompressor {
 public:
  explicit Lz4Decompressor(ByteSink sink) : Decompressor(std::move(sink)) {
    allocated(LZ4F_isError(LZ4F_createDecompressionContext(&context_, LZ4F_VERSION)) == 0);
  }
  ~Lz4Decompressor() override { LZ4F_freeDecompressionContext(context_); }

 private:
  Step step(Bytes in, std::span<char> out, bool /*last*/) override {
    std::size_t read = in.size();
    std::size_t written = out.size();
    const std::size_t left = LZ4F_decompress(context_, out.data(), &written,
                                             in.empty() ? "" : in.data(), &read, nullptr);
    if (LZ4F_isError(left) != 0) damaged("lz4", LZ4F_getErrorName(left));
    return {read, written, left == 0};
  }
  LZ4F_dctx* context_ = nullptr;
};

class GzipDecompressor final : public Decompressor {
 public:
  explicit GzipDecompressor(ByteSink sink) : Decompressor(std::move(sink)) {
    allocated(inflateInit2(&stream_, MAX_WBITS + 16) == Z_OK);
  }
  ~GzipDecompressor() override { inflateEnd(&stream_); }

 private:
  Step step(Bytes in, std::span<char> out, bool /*last*/) override {
    if (ended()) inflateReset(&stream_);
    return step_stream(stream_, in, out, [&] {
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
        damaged("gzip", stream_.msg != nullptr ? stream_.msg : zError(status));
      }
      return status == Z_STREAM_END;
    });
  }
  z_stream stream_{};
};

class Bzip2Decompressor final : public Decompressor {
 public:
  explicit Bzip2Decompressor(ByteSink sink) : Decompressor(std::move(sink)) { restart(); }
  ~Bzip2Decompressor() override { BZ2_bzDecompressEnd(&stream_); }

 private:
  void restart() {
    BZ2_bzDecompressEnd(&stream_);
    allocated(BZ2_bzDecompressInit(&stream_, 0, 0) == BZ_OK);
  }
  Step step(Bytes in, std::span<char> out, bool /*last*/) override {
    if (ended()) restart();
    return step_stream(stream_, in, out, [&] {
      const int status = BZ2_bzDecompress(&stream_);
      if (status < 0) damaged("bzip2", cat("error ", status));
      return status == BZ_STREAM_END;
    });
  }
  bz_stream stream_{};
};

class BrotliDecompressor final : public Decompressor {
 public:
  explicit BrotliDecompressor(ByteSink sink) : Decompressor(std::move(sink)) {
    allocated(state_ != nullptr);
  }
  ~BrotliDecompressor() override { BrotliDecoderDestroyInstance(state_); }

 private:
  Step step(Bytes in, std::span<char> out, bool /*last*/) override {
    if (ended()) damaged("brotli", "bytes follow its end");
    std::size_t in_left = in.size();
    std::size_t out_left = out.size();
    const auto* next_in = reinterpret_cast<const std::uint8_t*>(in.data());
    auto* next_out = reinterpret_cast<std::uint8_t*>(out.data());
    const auto status =
        BrotliDecoderDecompressStream(state_, &in_left, &next_in, &out_left, &next_out, nullptr);
    if (status == BROTLI_DECODER_RESULT_ERROR) {
      damaged("brotli", BrotliDecoderErrorString(BrotliDecoderGetErrorCode(state_)));
    }
    return {in.size() - in_left, out.size() - out_left, status == BROTLI_DECODER_RESULT_SUCCESS};
  }
  BrotliDecoderState* state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

// A raw block can refer to any earlier byte, so it is decompressed whole.
class SnappyDecompressor final : public Transcoder {
 public:
  SnappyDecompressor(std::uint64_t limit, ByteSink sink) : limit_(limit), sink_(std::move(sink)) {}
  void write(Bytes bytes) override { block_.append(bytes); }
  void finish() override {
    std::size_t size = 0;
    if (!snappy::IsValidCompressedBuffer(block_.data(), block_.size()) ||
        !snappy::GetUncompressedLength(block_.data(), block_.size(), &size)) {
      damaged("snappy", "it is not a valid block");
    }
    if (size > limit_) too_large(limit_);
    Buffer out(size);
    snappy::RawUncompress(block_.data(), block_.size(), out.data());
    sink_(out.view());
  }

 private:
  std::uint64_t limit_;
  ByteSink sink_;
  Buffer block_{0};
};

class Identity final : public Transcoder {
 public:
  explicit Identity(ByteSink sink) : sink_(std::move(sink)) {}
  void write(Bytes bytes) override { sink_(bytes); }
  void finish() override {}

 private:
  ByteSink sink_;
};

}  // namespace

std::unique_ptr<Transcoder> make_decompressor(Codec::Kind kind, std::uint64_t limit,
                                              ByteSink sink) {
  ByteSink bounded = [limit, left = limit, sink = std::move(sink)](Bytes bytes) mutable {
    if (bytes.size() > left) too_large(limit);
    left -= bytes.size();
    sink(bytes);
  };
  switch (kind) {
    case Codec::Kind::kZstd:
      return std::make_unique<ZstdDecompressor>(std::move(bounded));
    case Codec::Kind::kLz4:
      return std::make_unique<Lz4Decompressor>(std::move(bounded));
    case Codec::Kind::kGzip:
      return std::make_unique<GzipDecompressor>(std::move(bounded));
    case Codec::Kind::kBzip2:
      return std::make_unique<Bzip2Decompressor>(std::move(bounded));
    case Codec::Kind::kBrotli:
      return std::make_unique<BrotliDecompressor>(std::move(bounded));
    case Codec::Kind::kSnappy:
      return std::make_unique<SnappyDecompressor>(limit, std::move(bounded));
    default:
      return std::make_unique<Identity>(std::move(bounded));
  }
}

std::optional<std::uint64_t> size_in_header(Codec::Kind kind, Bytes header) {
  if (kind == Codec::Kind::kZstd) {
    // 0 is the answer for a skippable frame.
    const std::uint64_t size = ZSTD_getFrameContentSize(header.data(), header.size());
    if (size != 0 && size != ZSTD_CONTENTSIZE_UNKNOWN && size != ZSTD_CONTENTSIZE_ERROR)
      return size;
  } else if (std::size_t size = 0;
             kind == Codec::Kind::kSnappy &&
             snappy::GetUncompressedLength(header.data(), header.size(), &size)) {
    return size;
  }
  return std::nullopt;
}

void decompress(Codec::Kind kind, Bytes file, std::span<char> out) {
  std::size_t size = 0;
  if (kind == Codec::Kind::kZstd) {  // In one call zstd writes straight into `out`.
    size = ZSTD_decompress(out.data(), out.size(), file.data(), file.size());
    if (ZSTD_isError(size) != 0) damaged("zstd", ZSTD_getErrorName(size));
  } else {
    const auto stream = make_decompressor(kind, out.size(), [&](Bytes bytes) {
      size += bytes.copy(out.data() + size, bytes.size());
    });
    stream->write(file);
    stream->finish();
  }
  if (size != out.size()) {
    throw CorruptData(cat("it decompresses to ", size, " bytes, not ", out.size()));
  }
}

}  // namespace mdsio
