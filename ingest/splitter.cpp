#include "ingest/splitter.h"

#include <algorithm>

#include "base/code_points.h"
#include "base/json_text.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

// `cat` leaves one in the middle where it joins files.
constexpr Bytes kByteOrderMark = "\xEF\xBB\xBF";

// Besides white space: the end-of-file mark of DOS, and the separator of JSON text sequences.
bool is_padding(char c) {
  return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\x1A' || c == '\x1E';
}

}  // namespace

Splitter::Splitter(std::string name, Syntax syntax, char line_end, BlockSink sink)
    : name_(std::move(name)), syntax_(syntax), line_end_(line_end), sink_(std::move(sink)) {}

void Splitter::write(Bytes text) {
  while (!text.empty()) {
    const std::size_t held = block_.text.size();
    const Bytes stretch =
        text.substr(0, held < kRowGroupBytes ? kRowGroupBytes - held : kRowGroupBytes);
    text.remove_prefix(stretch.size());
    // Untouched memory is free, and saves copying a very long row again and again.
    if (held > kMaxRowBytes / 16) block_.text.reserve(kMaxRowBytes + 2 * kRowGroupBytes);
    block_.text.append(stretch);
    syntax_ == Syntax::kJsonValues ? scan_values() : scan_lines();
    const bool has_long_row = !block_.rows.empty() && block_.rows.front().size > kMaxRowBytes;
    if (has_long_row || block_.text.size() - start_ > kMaxRowBytes + 1) {
      const std::uint64_t line = has_long_row ? block_.rows.front().line
                                 : in_value_  ? value_.line
                                              : line_;
      throw InvalidArgument(cat(name_, ':', line, ": the row is longer than the limit of 1 GiB"));
    }
    if (block_.text.size() >= kRowGroupBytes && start_ != 0) emit();
  }
}

void Splitter::emit() {
  carried_ = block_.text.view().substr(start_);
  block_.syntax = syntax_;
  if (!block_.rows.empty()) sink_(block_);
  block_.rows.clear();
  block_.ends_open = false;
  block_.text.resize(0);
  block_.text.append(carried_);
  at_ -= std::exchange(start_, 0);
}

void Splitter::scan_lines() {
  const Bytes text = block_.text.view();
  while ((at_ = text.find(line_end_, at_)) != Bytes::npos) {
    add_line(at_);
    start_ = ++at_;
    ++line_;
  }
  at_ = text.size();
}

void Splitter::add_line(std::size_t end) {
  Bytes line = block_.text.view().substr(start_, end - start_);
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
  const auto offset = static_cast<std::size_t>(line.data() - block_.text.data());
  block_.rows.push_back({offset, line.size(), line_, indent});
}

// Only finds where values end. The parser checks what is within them.
void Splitter::scan_values() {
  const Bytes text = block_.text.view();
  while (at_ < text.size()) {
    if (in_string_) {
      if (scan_string(text) && depth_ == 0) add_value(at_);
      continue;
    }
    if (!in_value_ && !begins_value(text)) continue;
    const char c = text[at_];
    if (depth_ == 0 && at_ != start_ && (is_padding(c) || c == ',' || c == ']')) {
      add_value(at_);
      continue;
    }
    ++at_;
    if (c == line_end_) {
      ++line_;
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (c == '}' || c == ']') {
      if (depth_ != 0) --depth_;
      if (depth_ == 0) add_value(at_);
    }
  }
}

// Returns whether the string ended. No string holds a line end, so one ends the whole value.
bool Splitter::scan_string(Bytes text) {
  for (; at_ < text.size() && in_string_; ++at_) {
    const char c = text[at_];
    if (c == line_end_) {
      ++line_;
      depth_ = 0;
    }
    in_string_ = c != line_end_ && (c != '"' || escaped_);
    escaped_ = c == '\\' && !escaped_;
  }
  return !in_string_;
}

// Passes one byte of what may stand between rows, unless a row begins here.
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
  block_.rows.push_back(value_);
  const Bytes text = block_[value_];
  column_ = value_.line == line_ ? column_ + count_code_points(text)
                                 : count_code_points(text.substr(text.rfind(line_end_) + 1));
  start_ = end;
  in_value_ = false;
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
  const std::size_t whole = block_.rows.size();
  add_line(block_.text.size());
  if (block_.rows.size() == whole || ending == Ending::kFinal) return {};
  std::string_view cause = "the file is growing";
  if (syntax_ == Syntax::kText && ending == Ending::kOpen) {
    const auto text = block_[block_.rows.back()];
    const std::size_t invalid = find_invalid_utf8(text);
    block_.ends_open = invalid == Bytes::npos || text.size() - invalid > 3;
    if (block_.ends_open) return {};
    cause = "it stops within a character";
  } else if (syntax_ != Syntax::kText) {
    const auto fault = find_json_fault(block_[block_.rows.back()]);
    if (!fault) return {};
    cause = fault->cause;
  }
  block_.rows.pop_back();
  return cat(name_, ':', line_, ": the last line has no line end and is not complete (", cause,
             "). It may still be being written, so it is left unread");
}

std::string Splitter::finish_value(Ending ending) {
  const Bytes rest = block_.text.view().substr(start_);
  if (in_value_) {
    const auto fault = find_json_fault(rest);
    // A fault in the last few bytes can be a word or a character that is cut short.
    if (ending == Ending::kFinal || (fault && rest.size() - fault->offset > 8)) {
      add_value(block_.text.size());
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
