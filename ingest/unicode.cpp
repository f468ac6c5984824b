#include "ingest/unicode.h"

#include <iconv.h>

#include <cerrno>
#include <string>
#include <utility>

#include "base/file.h"

namespace mdsio::records {
namespace {

using namespace std::string_view_literals;

constexpr Bytes kInvalid = "\xFF";

class Utf8Converter final : public Transcoder {
 public:
  Utf8Converter(const char* encoding, std::size_t unit_size, ByteSink sink)
      : iconv_(iconv_open("UTF-8", encoding)), unit_size_(unit_size), sink_(std::move(sink)) {
    if (reinterpret_cast<std::intptr_t>(iconv_) == -1)
      throw_system_error(errno, encoding, "decode");
  }
  Utf8Converter(const Utf8Converter&) = delete;
  Utf8Converter& operator=(const Utf8Converter&) = delete;
  ~Utf8Converter() override { iconv_close(iconv_); }

  void write(Bytes bytes) override {
    input_ += bytes;
    output_.resize(2 * input_.size());  // Two bytes of UTF-16 become at most three.
    char* in = input_.data();
    char* out = output_.data();
    std::size_t in_left = input_.size();
    std::size_t out_left = output_.size();
    while (iconv(iconv_, &in, &in_left, &out, &out_left) == SIZE_MAX && errno == EILSEQ) {
      *out++ = kInvalid[0];
      --out_left;
      in += unit_size_;
      in_left -= unit_size_;
    }
    input_.erase(0, input_.size() - in_left);
    sink_({output_.data(), out});
  }

  void finish() override {
    if (!input_.empty()) sink_(kInvalid);
  }

 private:
  iconv_t iconv_;
  std::size_t unit_size_;
  ByteSink sink_;
  std::string input_;  // Between writes, the start of an incomplete character.
  std::string output_;
};

}  // namespace

std::unique_ptr<Transcoder> make_utf8_converter(Bytes start, ByteSink sink) {
  // JSON and most text start with ASCII, so without a byte order mark the zero bytes tell.
  std::string zeros;
  for (const char c : start.substr(0, 4)) zeros += c == 0 ? '0' : c > 0 ? 'a' : '?';
  const auto make = [&](const char* encoding, std::size_t unit_size) {
    return std::make_unique<Utf8Converter>(encoding, unit_size, std::move(sink));
  };
  if (start.starts_with("\xFF\xFE\0\0"sv) || zeros == "a000") return make("UTF-32LE", 4);
  if (start.starts_with("\0\0\xFE\xFF"sv) || zeros == "000a") return make("UTF-32BE", 4);
  if (start.starts_with("\xFF\xFE") || zeros == "a0a0") return make("UTF-16LE", 2);
  if (start.starts_with("\xFE\xFF") || zeros == "0a0a") return make("UTF-16BE", 2);
  return nullptr;
}

}  // namespace mdsio::records
