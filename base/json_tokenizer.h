// Splits JSON text into tokens. It checks nothing and is safe on any bytes; find_json_error() in
// json_text.h adds the grammar. Not thread-safe.
#pragma once

#include <string_view>
#include <vector>

namespace mdsio {

/// A token is one of `{}[],:`, a string with its quotes, or a word: any other run of characters
/// without white space, such as a number or `true`. Tokens point into the text.
class JsonTokenizer {
 public:
  explicit JsonTokenizer(std::string_view text = {}) : text_(text) {}

  /// Continues at `offset` in `text`, at the same depth, for input that arrives in parts. If the
  /// last part ended within a string, `text` must still hold the start of that string.
  void resume(std::string_view text, std::size_t offset) {
    text_ = text;
    at_ = offset;
  }

  /// The next token, or an empty one at the end. An unclosed string runs to the end of the text.
  std::string_view next();
  /// The next token, or the whole array or object that it opens.
  std::string_view next_value();
  /// Skips to the next string, without tracking the depth, and returns it. Empty if there is none.
  std::string_view next_string();
  /// Skips tokens until at_top_level() or the end of the text.
  void skip_to_top_level() { skip_to_depth(0); }

  /// The offset just past the last token.
  std::size_t offset() const { return at_; }
  bool in_string() const { return in_string_; }
  /// Whether every string, array and object so far is closed.
  bool at_top_level() const { return depth_ == 0 && !in_string_; }

 private:
  void skip_string();
  void skip_to_depth(std::size_t depth);

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
  bool in_string_ = false;
};

/// The items of a valid JSON array, or the keys and values of an object in turn.
std::vector<std::string_view> split_json(std::string_view container);

}  // namespace mdsio
