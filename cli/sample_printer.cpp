#include "cli/sample_printer.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/command.h"
#include "format/decode.h"
#include "format/sample_json.h"

namespace mdsio::cli {
namespace {

constexpr std::size_t kFlushBytes = 1 << 16, kTableRows = 1000, kCellCharacters = 48;

std::string shorten(Bytes text) {
  std::size_t end = 0;
  for (std::size_t count = 0; count < kCellCharacters && end < text.size(); ++count) {
    next_code_point(text, end);
  }
  return cat(text.substr(0, end), end < text.size() ? "…" : "");
}

std::string cell_of(const Encoding& encoding, Bytes value) {
  if (is_binary(encoding)) return cat('<', encoding.name, ", ", format_size(value.size()), '>');
  if (encoding.kind == Encoding::Kind::kStr) return shorten(value);
  std::string text;
  if (encoding.kind == Encoding::Kind::kArray) {
    Array array;
    decode_array(encoding, value, array);
    for (const std::uint64_t size : array.shape) text += cat(text.empty() ? '(' : 'x', size);
    text += ") ";
  }
  append_value_json(text, encoding, value);
  return shorten(text);
}

}  // namespace

SamplePrinter::SamplePrinter(const Dataset& dataset, PrintOptions options)
    : dataset_(dataset), options_(std::move(options)) {
  if (options_.extract) extractor_.emplace(*options_.extract);
  for (const StreamInfo& stream : dataset.streams()) {
    stream_ends_.push_back((stream_ends_.empty() ? 0 : stream_ends_.back()) + stream.samples);
    evolved_.push_back({Schema(stream.evolved_columns)});
  }
}

std::size_t SamplePrinter::stream_of(std::uint64_t index) const {
  return std::ranges::upper_bound(stream_ends_, index) - stream_ends_.begin();
}

void SamplePrinter::add(const Sample& sample, std::uint64_t index) {
  select_columns_of(sample.schema(), index);
  try {
    if (options_.as_table) {
      add_row(sample, index);
    } else if (extractor_) {
      add_line_with_paths(sample, index);
    } else {
      append_sample_json(lines_, sample.schema(), sample.bytes(), selected_);
    }
  } catch (const CorruptData& error) {
    throw CorruptData(cat(dataset_.describe(index), ": ", error.what()));
  }
  if (lines_.size() >= kFlushBytes || rows_.size() > kTableRows) flush();
}

void SamplePrinter::flush() {
  print(std::exchange(lines_, {}) + format_table(std::exchange(rows_, {})));
  lines_.reserve(2 * kFlushBytes);
  check_interrupt();
}

void SamplePrinter::select_columns_of(const Schema& schema, std::uint64_t index) {
  if (std::exchange(schema_, &schema) == &schema) return;
  const EvolvedColumns& all = evolved_[stream_of(index)];
  selected_ = select_columns(schema, all.schema.size() != 0 ? &all : nullptr, options_.columns);
}

// The number that `mds delete` takes. Among several datasets it comes after the dataset's own.
std::string SamplePrinter::label_of(std::uint64_t index) const {
  return cat(stream_ends_.size() == 1 ? "" : cat(stream_of(index), '-'),
             dataset_.stored_number(index));
}

void SamplePrinter::add_row(const Sample& sample, std::uint64_t index) {
  Row header{"#"}, row{label_of(index)};
  for (const SelectedColumn& selected : selected_) {
    header.push_back(selected.column->name);
    if (!selected.position) {
      row.emplace_back("null");
      continue;
    }
    const Column& column = sample.schema()[*selected.position];
    const Bytes value = sample.encoded(column.name);
    if (!extractor_ || !is_binary(column.encoding)) {
      row.push_back(cell_of(column.encoding, value));
      continue;
    }
    const std::vector<std::string> paths = extractor_->extract(row.front(), column, value);
    row.push_back(paths.empty() ? "" : cat(paths.front(), paths.size() > 1 ? ", …" : ""));
  }
  if (!rows_.empty() && rows_.front() != header) flush();
  if (rows_.empty()) rows_.push_back(std::move(header));
  rows_.push_back(std::move(row));
}

void SamplePrinter::add_line_with_paths(const Sample& sample, std::uint64_t index) {
  std::string line;
  const auto append_path = [&](const std::string& path) { append_json_string(line, path, false); };
  for (const SelectedColumn& selected : selected_) {
    line += line.empty() ? "{" : ", ";
    append_json_string(line, selected.column->name, false);
    line += selected.position ? ": " : ": null";
    if (!selected.position) continue;
    const Column& column = sample.schema()[*selected.position];
    const Bytes value = sample.encoded(column.name);
    if (!is_binary(column.encoding)) {
      append_value_json(line, column.encoding, value);
    } else if (const auto paths = extractor_->extract(label_of(index), column, value);
               is_list(column.encoding)) {
      append_json_list(line, paths, append_path);
    } else {
      append_path(paths.front());
    }
  }
  lines_ += line + "}\n";
}

}  // namespace mdsio::cli
