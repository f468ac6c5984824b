#include "ingest/csv_reader.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "ingest/fields.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

using State = CsvRecord::State;
using Type = RowField::Type;

}  // namespace

CsvReader::CsvReader(std::string name, CsvLayout layout, RowGroupSink sink,
                     std::vector<std::string>& notes)
    : name_(std::move(name)),
      layout_(std::move(layout)),
      rows_(Syntax::kFields, std::move(sink)),
      notes_(notes),
      to_skip_(layout_.data_offset),
      line_(layout_.data_line) {
  if (layout_.title.empty()) return;
  notes_.push_back(cat(name_, ": ", quote(layout_.title, 60), " is taken for a title, and line ",
                       line_ - 1, " for the header. If that is wrong, give --header-line"));
}

void CsvReader::write(Bytes text) {
  const std::size_t skipped = std::min(to_skip_, text.size());
  to_skip_ -= skipped;
  pending_ += text.substr(skipped);
  if (pending_.size() < try_at_) return;
  add_whole_records();
  if (pending_.size() > kMaxRowBytes) {
    throw InvalidArgument(cat(name_, ':', line_, ": the row is longer than the limit of 1 GiB"));
  }
  try_at_ = std::min(2 * pending_.size(), kMaxRowBytes + 1);
}

// A record that reaches the end of the text may go on, even after a CR.
void CsvReader::add_whole_records() {
  Bytes text = pending_;
  for (record_.read(text, layout_.dialect); record_.size < text.size();
       record_.read(text, layout_.dialect)) {
    add();
    text.remove_prefix(record_.size);
  }
  pending_.erase(0, pending_.size() - text.size());
}

std::string CsvReader::finish(Ending ending) {
  add_whole_records();
  record_.read(pending_, layout_.dialect);
  const bool is_open =
      record_.size == record_.raw.size() && !record_.is_blank() && ending != Ending::kFinal;
  // It has swallowed the rows after it, which must not pass for one bad row.
  if (record_.state == State::kInQuotes && record_.line_ends > 0 && ending != Ending::kGrowing) {
    throw InvalidArgument(cat(
        name_, ':', line_, ": a quote is never closed, so the rows after it cannot be told apart. ",
        "Mend the file; or if its quotes are plain text, use --quoting none"));
  }
  std::string unread;
  if (is_open && (ending == Ending::kGrowing || !problem().empty())) {
    unread = cat(name_, ':', line_, ": the last row has no line end and is not complete (",
                 ending == Ending::kGrowing ? "the file is growing" : problem(),
                 "). It may still be being written, so it is left unread");
  } else {
    add(is_open);
  }
  rows_.flush();
  if (empty_rows_ > 0) {
    notes_.push_back(cat(name_, ':', first_empty_line_, ": the last ", empty_rows_,
                         " rows are empty, and are left out"));
  }
  if (repeated_headers_ > 0) {
    notes_.push_back(
        cat(name_, ": ", repeated_headers_, " lines repeat the header, and are left out"));
  }
  return unread;
}

std::string CsvReader::problem() const {
  const std::size_t width = layout_.names.size();
  const std::span cells(record_.cells);
  if (record_.state == State::kInQuotes) return "a quote is never closed";
  if (record_.state == State::kStrayQuote) {
    return "text follows a closing quote. If the file quotes in another way, give --quoting";
  }
  if (cells.size() >= width && std::ranges::all_of(cells.subspan(width), &Bytes::empty)) return {};
  return cat("it has ", cells.size(), cells.size() == 1 ? " cell" : " cells",
             ", but the header has ", width);
}

// As files that are joined with `cat` have. With one column, that could as well be a value.
bool CsvReader::is_header() const {
  const auto is_name = [](Bytes cell, const std::string& name) {
    cell.remove_prefix(bom_size(cell));
    return net::trim(cell) == name;
  };
  return layout_.names.size() > 1 && std::ranges::equal(record_.cells, layout_.names, is_name);
}

void CsvReader::add(bool ends_open) {
  const std::uint64_t line = std::exchange(line_, line_ + record_.line_ends);
  if (record_.is_blank()) return;
  if (is_header()) {
    ++repeated_headers_;
    return;
  }
  const std::string broken = problem();
  if (broken.empty() && record_.cells.size() > 1 &&
      std::ranges::all_of(record_.cells, &Bytes::empty)) {
    if (empty_rows_++ == 0) first_empty_line_ = line;
    return;
  }
  for (; empty_rows_ > 0; --empty_rows_) {
    for (const std::string& name : layout_.names) {
      if (!name.empty()) append_field(rows_.text(), {Type::kCell, name});
    }
    rows_.end_row(first_empty_line_++);
  }
  if (broken.empty()) return add_cells(line, ends_open);
  append_field(rows_.text(), {Type::kBroken, broken, record_.raw});
  rows_.end_row(line);
}

void CsvReader::add_cells(std::uint64_t line, bool ends_open) {
  for (std::size_t i = 0; i < layout_.names.size(); ++i) {
    const Bytes cell = record_.cells[i];
    if (!layout_.names[i].empty()) {
      append_field(rows_.text(), {Type::kCell, layout_.names[i], cell});
    } else if (i == 0 ? !net::parse_unsigned(cell) && !cell.empty() : !cell.empty()) {
      // Numbers in a first column without a name are pandas' index.
      if (!std::exchange(has_unnamed_, true)) {
        notes_.push_back(cat(name_, ": its header has no name for column ", i + 1,
                             ", which becomes column_", i + 1,
                             ". If the header is another line, give --header-line"));
      }
      append_field(rows_.text(), {Type::kCell, cat("column_", i + 1), cell});
    }
  }
  rows_.end_row(line, ends_open);
}

}  // namespace mdsio::records
