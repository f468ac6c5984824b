// Plain compressed streams. zstd and lz4 shards are normally written in pieces instead.
#include <brotli/encode.h>
#include <bzlib.h>
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <string>

#include <mdsio/error.h>

#include "format/codec.h"
#include "format/pump.h"

namespace mdsio {
namespace {

void require(bool worked) {
  if (!worked) throw Error("compression failed, probably for lack of memory");
}

class Compressor : public Pump {
 public:
  using Pump::Pump;
  void finish() override {
    while (!ended()) run({}, true);
  }
};

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor(int level, std::uint64_t size, ByteSink sink) : Compressor(std::move(sink)) {
    require(context_ != nullptr);
    ZSTD_CCtx_setParameter(context_, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setPledgedSrcSize(context_, size);
  }
  ~ZstdCompressor() override { ZSTD_freeCCtx(context_); }

 private:
  Step step(Bytes in, std::span<char> out, bool last) override {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t left =
        ZSTD_compressStream2(context_, &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
    require(ZSTD_isError(left) == 0);
    return {input.pos, output.pos, last && left == 0};
  }
  ZSTD_CCtx* context_ = ZSTD_createCCtx();
};

class GzipCompressor final : public Compressor {
 public:
  GzipCompressor(int level, ByteSink sink) : Compressor(std::move(sink)) {
    require(deflateInit2(&stream_, level, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) ==
            Z_OK);
  }
  ~GzipCompressor() override { deflateEnd(&stream_); }

 private:
  Step step(Bytes in, std::span<char> out, bool last) override {
    return step_stream(stream_, in, out, [&] {
      const int status = deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
      require(status != Z_STREAM_ERROR);
      return status == Z_STREAM_END;
    });
  }
  z_stream stream_{};
};

class Bzip2Compressor final : public Compressor {
 public:
  Bzip2Compressor(int level, ByteSink sink) : Compressor(std::move(sink)) {
    require(BZ2_bzCompressInit(&stream_, level, 0, 0) == BZ_OK);
  }
  ~Bzip2Compressor() override { BZ2_bzCompressEnd(&stream_); }

 private:
  Step step(Bytes in, std::span<char> out, bool last) override {
    if (in.empty() && !last) return {};  // bzip2 fails a call that makes no progress.
    return step_stream(stream_, in, out, [&] {
      const int status = BZ2_bzCompress(&stream_, last ? BZ_FINISH : BZ_RUN);
      require(status >= 0);
      return status == BZ_STREAM_END;
    });
  }
  bz_stream stream_{};
};

class BrotliCompressor final : public Compressor {
 public:
  BrotliCompressor(int level, ByteSink sink) : Compressor(std::move(sink)) {
    require(state_ != nullptr);
    BrotliEncoderSetParameter(state_, BROTLI_PARAM_QUALITY, level);
  }
  ~BrotliCompressor() override { BrotliEncoderDestroyInstance(state_); }

 private:
  Step step(Bytes in, std::span<char> out, bool last) override {
    std::size_t in_left = in.size();
    std::size_t out_left = out.size();
    const auto* next_in = reinterpret_cast<const std::uint8_t*>(in.data());
    auto* next_out = reinterpret_cast<std::uint8_t*>(out.data());
    require(BrotliEncoderCompressStream(state_,
                                        last ? BROTLI_OPERATION_FINISH : BROTLI_OPERATION_PROCESS,
                                        &in_left, &next_in, &out_left, &next_out, nullptr) != 0);
    return {in.size() - in_left, out.size() - out_left, BrotliEncoderIsFinished(state_) != 0};
  }
  BrotliEncoderState* state_ = BrotliEncoderCreateInstance(nullptr, nullptr, nullptr);
};

// A raw snappy block is a length followed by elements that refer only to earlier output, so the
// elements of several blocks can be joined under one length.
class SnappyCompressor final : public Transcoder {
 public:
  SnappyCompressor(std::uint64_t size, ByteSink sink) : sink_(std::move(sink)) {
    std::string length;
    for (; size >= 0x80; size >>= 7) length += static_cast<char>(size | 0x80);
    sink_(length + static_cast<char>(size));
  }
  void write(Bytes bytes) override {
    constexpr std::size_t kBlock = 1 << 20;
    for (std::size_t at = 0; at < bytes.size(); at += kBlock) {
      snappy::Compress(&bytes[at], std::min(kBlock, bytes.size() - at), &block_);
      std::size_t elements = 1;
      while ((block_[elements - 1] & 0x80) != 0) ++elements;
      sink_(Bytes(block_).substr(elements));
    }
  }
  void finish() override {}

 private:
  ByteSink sink_;
  std::string block_;
};

}  // namespace

std::unique_ptr<Transcoder> make_compressor(Codec codec, std::uint64_t size, ByteSink sink) {
  switch (codec.kind) {
    case Codec::Kind::kZstd:
      return std::make_unique<ZstdCompressor>(codec.level, size, std::move(sink));
    case Codec::Kind::kGzip:
      return std::make_unique<GzipCompressor>(codec.level, std::move(sink));
    case Codec::Kind::kBzip2:
      return std::make_unique<Bzip2Compressor>(codec.level, std::move(sink));
    case Codec::Kind::kBrotli:
      return std::make_unique<BrotliCompressor>(codec.level, std::move(sink));
    case Codec::Kind::kSnappy:
      return std::make_unique<SnappyCompressor>(size, std::move(sink));
    default:
      throw InvalidArgument("this codec has no plain stream");
  }
}

std::string compress(Codec codec, Bytes bytes) {
  if (codec.kind == Codec::Kind::kNone) return std::string(bytes);
  std::string packed;
  const auto compressor = make_compressor(codec, bytes.size(), [&](Bytes part) { packed += part; });
  compressor->write(bytes);
  compressor->finish();
  return packed;
}

}  // namespace mdsio
