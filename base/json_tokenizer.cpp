#include "base/json_tokenizer.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace mdsio {
namespace {

// The classes from kQuote on change the tokenizer's state.
enum class CharClass : std::uint8_t { kWord, kSpace, kSeparator, kQuote, kOpen, kClose };

constexpr auto kCharClasses = [] {
  std::array<CharClass, 256> table{};
  table[' '] = table['\t'] = table['\r'] = table['\n'] = CharClass::kSpace;
  table['"'] = CharClass::kQuote;
  table['{'] = table['['] = CharClass::kOpen;
  table['}'] = table[']'] = CharClass::kClose;
  table[','] = table[':'] = CharClass::kSeparator;
  return table;
}();

CharClass class_of(char c) { return kCharClasses[static_cast<unsigned char>(c)]; }

std::size_t skip_class(std::string_view text, std::size_t at, CharClass skipped) {
  while (at < text.size() && class_of(text[at]) == skipped) ++at;
  return at;
}

}  // namespace

std::string_view JsonTokenizer::next() {
  const std::size_t begin = in_string_ ? at_ : skip_class(text_, at_, CharClass::kSpace);
  at_ = begin;
  if (begin == text_.size()) return {};
  const CharClass first = in_string_ ? CharClass::kQuote : class_of(text_[at_++]);
  if (first == CharClass::kWord) at_ = skip_class(text_, at_, CharClass::kWord);
  if (first == CharClass::kQuote) skip_string();
  if (first == CharClass::kOpen) ++depth_;
  if (first == CharClass::kClose && depth_ != 0) --depth_;
  return {text_.data() + begin, at_ - begin};
}

// A quote closes the string unless an odd number of backslashes precedes it.
void JsonTokenizer::skip_string() {
  for (in_string_ = true; in_string_ && at_ < text_.size();) {
    const std::size_t quote = text_.find('"', at_);
    const bool found = quote != std::string_view::npos;
    in_string_ = !found || (quote - 1 - text_.find_last_not_of('\\', quote - 1)) % 2 != 0;
    at_ = found ? quote + 1 : text_.size();
  }
}

std::string_view JsonTokenizer::next_value() {
  const std::size_t depth = depth_;
  const std::size_t size = next().size();
  const std::size_t begin = at_ - size;
  skip_to_depth(depth);
  return text_.substr(begin, at_ - begin);
}

std::string_view JsonTokenizer::next_string() {
  at_ = std::min(text_.find('"', at_), text_.size());
  return next();
}

void JsonTokenizer::skip_to_depth(std::size_t depth) {
  if (in_string_) skip_string();
  const auto changes_state = [](char c) { return class_of(c) >= CharClass::kQuote; };
  while (depth_ > depth && at_ < text_.size()) {
    at_ = std::find_if(text_.begin() + at_, text_.end(), changes_state) - text_.begin();
    next();
  }
}

std::vector<std::string_view> split_json(std::string_view container) {
  std::vector<std::string_view> parts;
  parts.reserve(16);  // One allocation for most rows.
  JsonTokenizer tokens(container);
  for (tokens.next(); !tokens.at_top_level(); tokens.next()) {
    const std::string_view part = tokens.next_value();
    if (part.empty() || tokens.at_top_level()) break;
    parts.push_back(part);
  }
  return parts;
}

}  // namespace mdsio
