#include "ingest/row_reader.h"

#include "base/text.h"
#include "ingest/sniff.h"
#include "ingest/unicode.h"

namespace mdsio::records {
namespace {

constexpr std::size_t kMagicBytes = 16;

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

RowReader::RowReader(std::string name, InputFormat format, bool allow_text, RowGroupSink sink)
    : name_(std::move(name)),
      format_(format),
      allow_text_(allow_text),
      sink_(std::move(sink)),
      stored_(kMagicBytes, std::bind_front(&RowReader::choose_codec, this)),
      plain_(kMagicBytes, std::bind_front(&RowReader::choose_encoding, this)),
      text_(kSniffBytes, std::bind_front(&RowReader::choose_layout, this)) {}

void RowReader::write(Bytes bytes) { stored_.write(bytes); }

std::string RowReader::finish(Ending ending) {
  stored_.flush();
  if (decompressor_) decompress([&] { decompressor_->finish(); });
  plain_.flush();
  if (converter_) converter_->finish();
  text_.flush();
  return splitter_->finish(decompressor_ ? Ending::kFinal : ending);
}

ByteSink RowReader::choose_codec(Bytes start) {
  if (is_table(start)) throw IsTable(cat(name_, ": this is a Parquet or Arrow file"));
  const Codec::Kind kind = sniff_codec(start);
  if (kind == Codec::Kind::kNone) return [this](Bytes bytes) { plain_.write(bytes); };
  decompressor_ = make_decompressor(kind, UINT64_MAX, [this](Bytes bytes) {
    past_decompressor_ = true;
    plain_.write(bytes);
    past_decompressor_ = false;
  });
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
  ByteSink to_text = [this](Bytes bytes) { text_.write(bytes); };
  converter_ = make_utf8_converter(start, to_text);
  if (!converter_) return to_text;
  return [this](Bytes bytes) { converter_->write(bytes); };
}

ByteSink RowReader::choose_layout(Bytes start) {
  const Layout layout = sniff_layout(name_, start, format_);
  if (!layout.refusal.empty()) throw NotRecords(cat(name_, ": ", layout.refusal));
  if (layout.syntax == Syntax::kText && !allow_text_) {
    throw NotRecords(cat(name_, ": this is not JSON"));
  }
  splitter_.emplace(name_, layout.syntax, layout.line_end, std::move(sink_));
  return [this](Bytes bytes) { splitter_->write(bytes); };
}

}  // namespace mdsio::records
