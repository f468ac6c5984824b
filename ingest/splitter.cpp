#include "ingest/splitter.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

// Files joined with `cat` can have one in the middle.
constexpr Bytes kByteOrderMark = "\xEF\xBB\xBF";

// White space, DOS's end-of-file character, or the separator of JSON text sequences (RFC 7464).
bool is_padding(char c) {
  return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\x1A' || c == '\x1E';
}

}  // namespace

Splitter::Splitter(std::string name, Syntax syntax, char line_end, RowGroupSink sink)
    : name_(std::move(name)), syntax_(syntax), line_end_(line_end), sink_(std::move(sink)) {}

void Splitter::write(Bytes text) {
  while (!text.empty()) {
    const std::size_t held = group_.text.size();
    const Bytes chunk =
        text.substr(0, held < kRowGroupBytes ? kRowGroupBytes - held : kRowGroupBytes);
    text.remove_prefix(chunk.size());
    // Reserving costs nothing until the pages are touched, and avoids recopying a very long row.
    if (held > kMaxRowBytes / 16) group_.text.reserve(kMaxRowBytes + 2 * kRowGroupBytes);
    group_.text.append(chunk);
    syntax_ == Syntax::kJsonValues ? scan_values() : scan_lines();
    const bool has_long_row = !group_.rows.empty() && group_.rows.front().size > kMaxRowBytes;
    if (has_long_row || group_.text.size() - start_ > kMaxRowBytes + 1) {
      const std::uint64_t line = has_long_row ? group_.rows.front().line
                                 : in_value_  ? value_.line
                                              : line_;
      throw InvalidArgument(cat(name_, ':', line, ": the row is longer than the limit of 1 GiB"));
    }
    if (group_.text.size() >= kRowGroupBytes && start_ != 0) emit();
  }
}

void Splitter::emit() {
  carried_ = group_.text.view().substr(start_);
  group_.syntax = syntax_;
  if (!group_.rows.empty()) sink_(group_);
  group_.rows.clear();
  group_.ends_open = false;
  group_.text.resize(0);
  group_.text.append(carried_);
  at_ -= std::exchange(start_, 0);
}

void Splitter::scan_lines() {
  const Bytes text = group_.text.view();
  while ((at_ = text.find(line_end_, at_)) != Bytes::npos) {
    add_line(at_);
    start_ = ++at_;
    ++line_;
  }
  at_ = text.size();
}

void Splitter::add_line(std::size_t end) {
  Bytes line = group_.text.view().substr(start_, end - start_);
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  std::size_t indent = std::ranges::find_if_not(line, is_padding) - line.begin();
  if (indent == line.size()) return;
  if (syntax_ == Syntax::kText) {
    indent = 0;
    while (line.ends_with('\r')) line.remove_suffix(1);
  } else {
    line.remove_prefix(indent);
    while (is_padding(line.back())) line.remove_suffix(1);
  }
  const auto offset = static_cast<std::size_t>(line.data() - group_.text.data());
  group_.rows.push_back({offset, line.size(), line_, indent});
}

// Only finds where values end; the parser checks them. The tokenizer gets one line at a time,
// because no string spans lines: a line end within a string ends the (invalid) row.
void Splitter::scan_values() {
  const Bytes text = group_.text.view();
  std::size_t end_of_line = 0;
  while (at_ < text.size()) {
    if (!in_value_ && !begins_value(text)) continue;
    const char c = text[at_];
    if (tokens_.at_top_level() && at_ != start_ && (is_padding(c) || c == ',' || c == ']')) {
      add_value(at_);
    } else if (c == line_end_) {
      ++line_;
      ++at_;
      if (tokens_.in_string()) add_value(at_);
    } else if (tokens_.at_top_level()) {
      // One byte at a time, because padding ends a bare word here but not in JSON.
      tokens_.resume(text.substr(0, at_ + 1), at_);
      tokens_.next();
      ++at_;
      if (c == '}' || c == ']') add_value(at_);
    } else {
      if (end_of_line <= at_) end_of_line = std::min(text.find(line_end_, at_), text.size());
      tokens_.resume(text.substr(0, end_of_line), at_);
      tokens_.skip_to_top_level();
      at_ = tokens_.offset();
      if (tokens_.at_top_level()) add_value(at_);
    }
  }
}

// Returns true if a row begins at `at_`. Otherwise skips that byte, which lies between rows.
bool Splitter::begins_value(Bytes text) {
  const char c = text[at_];
  if (c == (in_array_ ? ']' : '[')) {
    in_array_ = !in_array_;
  } else if (!is_padding(c) && c != ',' && kByteOrderMark.find(c) == Bytes::npos) {
    value_ = {.line = line_, .indent = column_};
    in_value_ = true;
    return true;
  }
  if (c == line_end_) ++line_;
  column_ = c == line_end_ ? 0 : column_ + 1;
  start_ = ++at_;
  return false;
}

void Splitter::add_value(std::size_t end) {
  value_.offset = start_;
  value_.size = end - start_;
  group_.rows.push_back(value_);
  const Bytes text = group_[value_];
  column_ = value_.line == line_ ? column_ + count_code_points(text)
                                 : count_code_points(text.substr(text.rfind(line_end_) + 1));
  start_ = end;
  in_value_ = false;
  tokens_ = JsonTokenizer();
}

std::string Splitter::finish(Ending ending) {
  std::string unread = syntax_ == Syntax::kJsonValues ? finish_value(ending) : finish_line(ending);
  emit();
  if (in_array_ && ending == Ending::kFinal) {
    throw CorruptData(cat(name_, ':', line_, ": the text ends before its array is closed"));
  }
  return unread;
}

std::string Splitter::finish_line(Ending ending) {
  const std::size_t whole = group_.rows.size();
  add_line(group_.text.size());
  if (group_.rows.size() == whole || ending == Ending::kFinal) return {};
  std::string_view cause = "the file is growing";
  if (syntax_ == Syntax::kText && ending == Ending::kOpen) {
    const auto text = group_[group_.rows.back()];
    const std::size_t invalid = find_invalid_utf8(text);
    group_.ends_open = invalid == Bytes::npos || text.size() - invalid > 3;
    if (group_.ends_open) return {};
    cause = "it stops within a character";
  } else if (syntax_ != Syntax::kText) {
    const auto error = find_json_error(group_[group_.rows.back()]);
    if (!error) return {};
    cause = error->cause;
  }
  group_.rows.pop_back();
  return cat(name_, ':', line_, ": the last line has no line end and is not complete (", cause,
             "). It may still be being written, so it is left unread");
}

std::string Splitter::finish_value(Ending ending) {
  const Bytes rest = group_.text.view().substr(start_);
  if (in_value_) {
    const auto error = find_json_error(rest);
    // An error in the last few bytes may only be a truncated word or character.
    if (ending == Ending::kFinal || (error && rest.size() - error->offset > 8)) {
      add_value(group_.text.size());
      in_array_ = false;
      return {};
    }
    return cat(name_, ':', value_.line,
               ": the last row is not complete. It may still be being written, so it is left "
               "unread");
  }
  if (!in_array_) return {};
  return cat(name_, ':', line_, ": the array is not closed. It may still be being written");
}

}  // namespace mdsio::records
