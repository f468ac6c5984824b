#include "base/json_text.h"

#include <simdjson.h>

#include <array>
#include <bitset>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/json_tokenizer.h"
#include "base/text.h"

namespace mdsio {
namespace {

constexpr std::size_t kMaxJsonDepth = 1024;

// Checks the characters of one string or word. Each check returns the cause of an error, or nothing
// if a valid value ends at offset().
class TokenChecker {
 public:
  explicit TokenChecker(std::string_view token) : token_(token) {}

  std::size_t offset() const { return at_; }

  std::string_view check_string() {
    for (++at_; !take('"'); ++at_) {
      if (peek() < 0x20) return "a control character in a string";
      if (!take('\\')) continue;
      if (peek() == 'u') {
        for (int i = 0; i < 4; ++i) {
          ++at_;
          if (std::isxdigit(peek()) == 0) return "a bad \\u escape";
        }
      } else if (std::string_view("\"\\/bfnrt").find(static_cast<char>(peek())) == token_.npos) {
        return "an unknown escape";
      }
    }
    return {};
  }

  std::string_view check_word() {
    for (const std::string_view word : {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
      if (!token_.starts_with(word)) continue;
      at_ = word.size();
      return {};
    }
    take('-');
    if (!take('0') && !take_digits()) return "expected a value";
    if (take('.') && !take_digits()) return "expected a digit";
    if (!take('e') && !take('E')) return {};
    if (!take('+')) take('-');
    return take_digits() ? "" : "expected a digit";
  }

 private:
  unsigned char peek() const { return at_ < token_.size() ? token_[at_] : 0; }
  bool take(unsigned char c) {
    const bool found = peek() == c;
    if (found) ++at_;
    return found;
  }
  bool take_digits() {
    const std::size_t begin = at_;
    while (peek() >= '0' && peek() <= '9') ++at_;
    return at_ != begin;
  }

  std::string_view token_;
  std::size_t at_ = 0;
};

// A loop rather than recursion, so that deep nesting cannot overflow the stack.
std::optional<JsonError> check_grammar(std::string_view text) {
  enum class Expect : std::uint8_t { kValue, kKey, kColon, kComma };
  Expect expect = Expect::kValue;
  std::bitset<kMaxJsonDepth + 1> is_object;  // By depth.
  std::size_t depth = 0;
  bool may_close = false;
  for (JsonTokenizer tokens(text);;) {
    const std::string_view token = tokens.next();
    const std::size_t at = tokens.offset() - token.size();
    const char c = token.empty() ? '\0' : token[0];
    const bool opens = c == '{' || c == '[';
    if (may_close && c == (is_object[depth] ? '}' : ']')) {
      --depth;
      expect = Expect::kComma;
    } else if (expect == Expect::kComma) {
      if (depth == 0 && token.empty()) return std::nullopt;
      if (depth == 0) return JsonError{at, "more text follows the value"};
      if (c != ',')
        return JsonError{at, is_object[depth] ? "expected ',' or '}'" : "expected ',' or ']'"};
      expect = is_object[depth] ? Expect::kKey : Expect::kValue;
    } else if (expect == Expect::kColon) {
      if (c != ':') return JsonError{at, "expected ':'"};
      expect = Expect::kValue;
    } else if (expect == Expect::kKey && c != '"') {
      return JsonError{at, "expected a key in double quotes"};
    } else if (opens) {
      if (depth == kMaxJsonDepth) return JsonError{at, "nested more than 1,024 deep"};
      is_object[++depth] = c == '{';
      expect = c == '{' ? Expect::kKey : Expect::kValue;
    } else {
      TokenChecker checker(token);
      const std::string_view cause = c == '"' ? checker.check_string() : checker.check_word();
      if (!cause.empty()) return JsonError{at + checker.offset(), cause};
      tokens.resume(text, at + checker.offset());  // The rest of a word like `1x` fails next.
      expect = expect == Expect::kKey ? Expect::kColon : Expect::kComma;
    }
    may_close = depth != 0 && (opens || expect == Expect::kComma);
  }
}

void append_unicode_escape(std::string& out, char32_t unit) {
  const char bytes[] = {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  out += "\\u" + to_hex({bytes, 2});
}

}  // namespace

std::optional<JsonError> find_json_error(std::string_view text) {
  if (const std::size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    return JsonError{at, "a byte that is not UTF-8"};
  }
  auto error = check_grammar(text);
  if (error && error->offset == text.size()) error->cause = "the text ends early";
  return error;
}

std::optional<std::string> unquote_json(std::string_view quoted) {
  if (quoted.find('\\') == quoted.npos) return std::string(quoted.substr(1, quoted.size() - 2));
  // A parser keeps its memory, so a long string gets a parser of its own.
  thread_local simdjson::dom::parser reused;
  simdjson::dom::parser temporary;
  simdjson::dom::parser& parser = quoted.size() <= 1U << 20 ? reused : temporary;
  std::string_view text;
  const auto error = parser.parse(quoted.data(), quoted.size()).get(text);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  return error == simdjson::SUCCESS ? std::optional<std::string>(text) : std::nullopt;
}

std::string respace_json(std::string_view text) {
  std::string out;
  JsonTokenizer tokens(text);
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
    out += token;
    if (token == "," || token == ":") out += ' ';
  }
  return out;
}

void append_json_string(std::string& out, std::string_view text, bool ascii) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  out += '"';
  for (std::size_t at = 0; at < text.size();) {
    std::size_t begin = at;
    for (; at < text.size(); ++at) {
      const auto c = static_cast<unsigned char>(text[at]);
      if (c < 0x20 || c >= 0x7F || c == '"' || c == '\\') break;
    }
    out += text.substr(begin, at - begin);
    if (at == text.size()) break;
    begin = at;
    const char32_t code = next_code_point(text, at);
    if (const std::size_t special = kSpecial.find(text[begin]); special != kSpecial.npos) {
      out += '\\';
      out += kLetters[special];
    } else if (!ascii && code >= 0xA0) {
      out += text.substr(begin, at - begin);
    } else if (code < 0x10000) {
      append_unicode_escape(out, code);
    } else {
      append_unicode_escape(out, 0xD800 + ((code - 0x10000) >> 10));
      append_unicode_escape(out, 0xDC00 + (code & 0x3FF));
    }
  }
  out += '"';
}

void append_json_float(std::string& out, double number) {
  if (std::isfinite(number)) {
    out += python_float(number);
  } else {
    out += std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
  }
}

std::string python_float(double number) {
  if (!std::isfinite(number)) return std::isnan(number) ? "nan" : number < 0 ? "-inf" : "inf";
  const double size = std::fabs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer{};
  const auto result =
      std::to_chars(buffer.begin(), buffer.end(), number,
                    fixed ? std::chars_format::fixed : std::chars_format::scientific);
  std::string text(buffer.begin(), result.ptr);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

}  // namespace mdsio
