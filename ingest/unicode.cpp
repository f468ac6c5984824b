#include "ingest/unicode.h"

#include <string>
#include <utility>

namespace mdsio::records {
namespace {

using namespace std::string_view_literals;

constexpr char kInvalid = '\xFF';

class WideText final : public Transcoder {
 public:
  WideText(unsigned width, bool big_endian, ByteSink sink)
      : width_(width), big_endian_(big_endian), sink_(std::move(sink)) {}

  void write(Bytes bytes) override {
    out_.clear();
    for (const unsigned char byte : bytes) {
      unit_ = big_endian_ ? unit_ << 8 | byte : unit_ | char32_t{byte} << (8 * held_);
      if (++held_ < width_) continue;
      add_unit(std::exchange(unit_, 0));
      held_ = 0;
    }
    sink_(out_);
  }

  void finish() override {
    if (held_ != 0 || high_ != 0) sink_({&kInvalid, 1});
  }

 private:
  void add_unit(char32_t unit) {
    const bool is_low = unit >> 10 == 0xDC00 >> 10;
    if (const char32_t high = std::exchange(high_, 0); high != 0) {
      if (is_low) return add_character(0x10000 + ((high & 0x3FF) << 10) + (unit & 0x3FF));
      out_ += kInvalid;
    }
    if (unit >> 10 == 0xD800 >> 10) {
      high_ = unit;
    } else if (is_low || unit > 0x10FFFF) {
      out_ += kInvalid;
    } else {
      add_character(unit);
    }
  }

  void add_character(char32_t code) {
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    out_ += static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | code >> (6 * more));
    for (int i = more - 1; i >= 0; --i) out_ += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }

  unsigned width_;
  bool big_endian_;
  ByteSink sink_;
  std::string out_;
  char32_t unit_ = 0;
  unsigned held_ = 0;  // Bytes of it.
  char32_t high_ = 0;  // A surrogate that waits for the other.
};

}  // namespace

std::unique_ptr<Transcoder> make_utf8_converter(Bytes start, ByteSink sink) {
  // Without a mark, the first characters of JSON are ASCII, as those of most text are.
  std::string zeros;
  for (const char c : start.substr(0, 4)) zeros += c == 0 ? '0' : c > 0 ? 'a' : '?';
  const auto make = [&](unsigned width, bool big_endian) {
    return std::make_unique<WideText>(width, big_endian, std::move(sink));
  };
  if (start.starts_with("\xFF\xFE\0\0"sv) || zeros == "a000") return make(4, false);
  if (start.starts_with("\0\0\xFE\xFF"sv) || zeros == "000a") return make(4, true);
  if (start.starts_with("\xFF\xFE") || zeros == "a0a0") return make(2, false);
  if (start.starts_with("\xFE\xFF") || zeros == "0a0a") return make(2, true);
  return nullptr;
}

}  // namespace mdsio::records
