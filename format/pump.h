// The loop that all streaming codecs share: feed input, pass on output, until there is no progress.
#pragma once

#include <cstddef>
#include <span>

#include <mdsio/buffer.h>

#include "format/codec.h"

namespace mdsio {

/// What one call into a codec did.
struct Step {
  std::size_t read = 0;
  std::size_t written = 0;
  bool ended = false;  ///< A stream ended here, and all its output was written.
};

class Pump : public Transcoder {
 public:
  explicit Pump(ByteSink sink) : sink_(std::move(sink)) {}
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;

  void write(Bytes bytes) override {
    // zlib and bzip2 count in 32 bits.
    constexpr std::size_t kLargestInput = 1 << 30;
    for (bool full = false; !bytes.empty() || (full && !ended_);) {
      const Step done = run(bytes.substr(0, kLargestInput), false);
      bytes.remove_prefix(done.read);
      full = done.written == out_.size();
    }
  }

 protected:
  /// One call into the codec. `last` says that no more input follows.
  virtual Step step(Bytes in, std::span<char> out, bool last) = 0;

  Step run(Bytes in, bool last) {
    const Step done = step(in, {out_.data(), out_.size()}, last);
    ended_ = done.ended;
    if (done.written != 0) sink_({out_.data(), done.written});
    return done;
  }
  bool ended() const { return ended_; }

 private:
  ByteSink sink_;
  Buffer out_{256 << 10};
  bool ended_ = false;
};

/// Points a z_stream or bz_stream, whose fields have the same names, at `in` and `out`, and calls
/// `work`, which returns whether the stream ended.
template <class Stream, class Work>
Step step_stream(Stream& stream, Bytes in, std::span<char> out, Work work) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(in.data()));
  stream.avail_in = in.size();
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(out.data());
  stream.avail_out = out.size();
  const bool ended = work();
  return {in.size() - stream.avail_in, out.size() - stream.avail_out, ended};
}

}  // namespace mdsio
