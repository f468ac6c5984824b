#include "base/json_text.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/text.h"

namespace mdsio {
namespace {

// Walks the text without recursion, so that depth costs no stack.
class JsonChecker {
 public:
  explicit JsonChecker(std::string_view text) : text_(text) {}

  std::optional<JsonFault> run() {
    while (value()) {
      close_containers();
      if (depth_ == 0) {
        if (at_ == text_.size()) return std::nullopt;
        fail("more text follows the value");
        break;
      }
      if (!take(',')) {
        fail(in_object() ? "expected ',' or '}'" : "expected ',' or ']'");
        break;
      }
      if (in_object() && !key()) break;
    }
    return JsonFault{at_, at_ == text_.size() ? "the text ends early" : cause_};
  }

 private:
  bool fail(std::string_view cause) {
    cause_ = cause;
    return false;
  }
  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool take(char c) {
    const bool found = peek() == c;
    if (found) ++at_;
    return found;
  }
  bool take_word(std::string_view word) {
    const bool found = text_.substr(at_).starts_with(word);
    if (found) at_ += word.size();
    return found;
  }
  void skip_space() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }
  bool in_object() const { return is_object_[depth_ - 1]; }

  // Opens containers until it has read a scalar or stands at the end of an empty container.
  bool value() {
    for (;;) {
      skip_space();
      const char c = peek();
      if (c != '{' && c != '[') return c == '"' ? string() : scalar();
      if (depth_ == kMaxJsonDepth) return fail("nested more than 1,024 deep");
      is_object_[depth_++] = c == '{';
      ++at_;
      skip_space();
      if (peek() == (c == '{' ? '}' : ']')) return true;
      if (c == '{' && !key()) return false;
    }
  }

  void close_containers() {
    for (skip_space(); depth_ > 0 && take(in_object() ? '}' : ']'); skip_space()) --depth_;
  }

  bool key() {
    skip_space();
    if (peek() != '"') return fail("expected a key in double quotes");
    if (!string()) return false;
    skip_space();
    return take(':') || fail("expected ':'");
  }

  bool string() {
    for (++at_; !take('"'); ++at_) {
      if (static_cast<unsigned char>(peek()) < 0x20) return fail("a control character in a string");
      if (!take('\\')) continue;
      if (peek() == 'u') {
        for (int i = 0; i < 4; ++i) {
          ++at_;
          if (std::isxdigit(static_cast<unsigned char>(peek())) == 0)
            return fail("a bad \\u escape");
        }
      } else if (std::string_view("\"\\/bfnrt").find(peek()) == std::string_view::npos) {
        return fail("an unknown escape");
      }
    }
    return true;
  }

  bool digits() {
    const std::size_t begin = at_;
    while (peek() >= '0' && peek() <= '9') ++at_;
    return at_ != begin;
  }

  bool scalar() {
    for (const std::string_view word : {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
      if (take_word(word)) return true;
    }
    take('-');
    if (!take('0') && !digits()) return fail("expected a value");
    if (take('.') && !digits()) return fail("expected a digit");
    if (!take('e') && !take('E')) return true;
    if (!take('+')) take('-');
    return digits() || fail("expected a digit");
  }

  std::string_view text_;
  std::string_view cause_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
  std::bitset<kMaxJsonDepth> is_object_;
};

void append_unicode_escape(std::string& out, char32_t unit) {
  const char bytes[] = {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  out += "\\u" + to_hex({bytes, 2});
}

}  // namespace

std::optional<JsonFault> find_json_fault(std::string_view text) {
  if (const std::size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    return JsonFault{at, "a byte that is not UTF-8"};
  }
  return JsonChecker(text).run();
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
