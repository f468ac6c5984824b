#include "ingest/row_reader.h"

#include <iconv.h>

#include <cerrno>

#include "base/file.h"
#include "base/text.h"
#include "ingest/file_names.h"
#include "ingest/sniff.h"
#include "ingest/xz.h"

namespace mdsio::records {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMagicBytes = 16, kTarBlockBytes = 512;
constexpr Bytes kInvalidUtf8 = "\xFF";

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
      *out++ = kInvalidUtf8[0];
      --out_left;
      in += unit_size_;
      in_left -= unit_size_;
    }
    input_.erase(0, input_.size() - in_left);
    sink_({output_.data(), out});
  }

  void finish() override {
    if (!input_.empty()) sink_(kInvalidUtf8);
  }

 private:
  iconv_t iconv_;
  std::size_t unit_size_;
  ByteSink sink_;
  std::string input_;  // Between writes, the start of an incomplete character.
  std::string output_;
};

// A converter for text that begins with `start`, or null unless a byte order mark or zero bytes
// show UTF-16 or UTF-32. An invalid code unit becomes the byte 0xFF, so that only its row is
// refused, like any other row that is not UTF-8.
std::unique_ptr<Transcoder> make_utf8_converter(Bytes start, ByteSink sink) {
  // JSON and most text start with ASCII, so without a byte order mark the zero bytes tell.
  std::string zeros;
  for (const char c : start.substr(0, 4)) zeros += c == 0 ? '0' : (c & 0x80) == 0 ? 'a' : '?';
  const auto make = [&](const char* encoding, std::size_t unit_size) {
    return std::make_unique<Utf8Converter>(encoding, unit_size, std::move(sink));
  };
  if (start.starts_with("\xFF\xFE\0\0"sv) || zeros == "a000") return make("UTF-32LE", 4);
  if (start.starts_with("\0\0\xFE\xFF"sv) || zeros == "000a") return make("UTF-32BE", 4);
  if (start.starts_with("\xFF\xFE") || zeros == "a0a0") return make("UTF-16LE", 2);
  if (start.starts_with("\xFE\xFF") || zeros == "0a0a") return make("UTF-16BE", 2);
  return nullptr;
}

}  // namespace

void RowReader::Stage::write(Bytes bytes) {
  if (!next_) {
    const Bytes first = bytes.substr(0, enough_ - held_.size());
    held_ += first;
    bytes.remove_prefix(first.size());
    if (held_.size() == enough_) flush();
  }
  if (!bytes.empty()) next_(bytes);
}

void RowReader::Stage::flush() {
  if (next_) return;
  next_ = choose_(held_);
  next_(held_);
}

RowReader::RowReader(std::string name, InputFormat format, bool allow_text, RowGroupSink sink,
                     CsvOptions csv)
    : name_(std::move(name)),
      format_(format),
      allow_text_(allow_text),
      sink_(std::move(sink)),
      csv_options_(std::move(csv)),
      stored_(kMagicBytes, std::bind_front(&RowReader::choose_codec, this)),
      plain_(kTarBlockBytes, std::bind_front(&RowReader::choose_encoding, this)),
      text_(kSniffBytes, std::bind_front(&RowReader::choose_layout, this)) {}

std::string RowReader::finish(Ending ending) {
  stored_.flush();
  if (decompressor_) decompress([&] { decompressor_->finish(); });
  plain_.flush();
  if (converter_) converter_->finish();
  text_.flush();
  if (decompressor_) ending = Ending::kFinal;
  return csv_ ? csv_->finish(ending) : splitter_->finish(ending);
}

ByteSink RowReader::choose_codec(Bytes start) {
  if (is_table(start)) throw IsTable(cat(name_, ": this is a Parquet or Arrow file"));
  const Codec::Kind kind = sniff_codec(start);
  if (kind == Codec::Kind::kNone && !is_xz(start))
    return [this](Bytes bytes) { plain_.write(bytes); };
  const ByteSink to_plain = [this](Bytes bytes) {
    past_decompressor_ = true;
    plain_.write(bytes);
    past_decompressor_ = false;
  };
  decompressor_ =
      is_xz(start) ? make_xz_decompressor(to_plain) : make_decompressor(kind, UINT64_MAX, to_plain);
  return [this](Bytes bytes) { decompress([&] { decompressor_->write(bytes); }); };
}

// Adds the input's name to the decompressor's errors. Those of later stages have it already.
void RowReader::decompress(const std::function<void()>& step) {
  try {
    step();
  } catch (const CorruptData& error) {
    if (past_decompressor_) throw;
    throw CorruptData(cat(name_, ": ", error.what()));
  }
}

ByteSink RowReader::choose_encoding(Bytes start) {
  if (is_archive(start)) throw IsArchive(cat(name_, ": this is a tar"));
  ByteSink to_text = [this](Bytes bytes) { text_.write(bytes); };
  converter_ = make_utf8_converter(start, to_text);
  if (!converter_) return to_text;
  return [this](Bytes bytes) { converter_->write(bytes); };
}

ByteSink RowReader::choose_layout(Bytes start) {
  const Layout layout = sniff_layout(name_, start, format_);
  if (!layout.refusal.empty()) throw NotRecords(name_, layout.refusal);
  if (layout.syntax == Syntax::kText && !allow_text_)
    throw NotRecords(name_, "not JSON, and not named as data");
  if (layout.syntax == Syntax::kFields) {
    try {
      const char likely =
          named_as(name_) == NamedAs::kCsv && suffix_of(name_) != "csv" ? '\t' : ',';
      csv_.emplace(name_, find_csv_layout(start, start.size() < kSniffBytes, csv_options_, likely),
                   std::move(sink_), notes_);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat(name_, ": ", error.what()));
    }
    return [this](Bytes bytes) { csv_->write(bytes); };
  }
  splitter_.emplace(name_, layout.syntax, layout.line_end, std::move(sink_));
  return [this](Bytes bytes) { splitter_->write(bytes); };
}

}  // namespace mdsio::records
