#include "ingest/xz.h"

#include <lzma.h>

#include <mdsio/error.h>

#include "format/pump.h"

namespace mdsio::records {
namespace {

// The highest preset needs 65 MiB.
constexpr std::uint64_t kMemoryLimit = 2ULL << 30;

class Xz final : public Pump {
 public:
  explicit Xz(ByteSink sink) : Pump(std::move(sink)) {
    if (lzma_stream_decoder(&stream_, kMemoryLimit, LZMA_CONCATENATED) != LZMA_OK)
      throw std::bad_alloc();
  }
  ~Xz() override { lzma_end(&stream_); }

  void finish() override {
    while (!ended()) run({}, true);
  }

 private:
  Step step(Bytes in, std::span<char> out, bool last) override {
    return step_stream(stream_, in, out, [&] {
      const lzma_ret status = lzma_code(&stream_, last ? LZMA_FINISH : LZMA_RUN);
      if (status == LZMA_BUF_ERROR && !last) return false;
      if (status == LZMA_OK || status == LZMA_STREAM_END) return status == LZMA_STREAM_END;
      throw CorruptData(status == LZMA_BUF_ERROR        ? "its xz stream is cut short"
                        : status == LZMA_MEMLIMIT_ERROR ? "its xz stream needs over 2 GiB of memory"
                                                        : "its xz stream is damaged");
    });
  }

  lzma_stream stream_{};
};

}  // namespace

std::unique_ptr<Transcoder> make_xz_decompressor(ByteSink sink) {
  return std::make_unique<Xz>(std::move(sink));
}

}  // namespace mdsio::records
