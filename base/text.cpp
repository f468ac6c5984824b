#include "base/text.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstdio>
#include <cstring>
#include <span>

#include <mdsio/error.h>

#include "base/endian.h"

namespace mdsio {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

bool is_utf8(std::string_view text) { return is_ascii(text) || simdjson::validate_utf8(text); }

struct Unit {
  std::string_view suffix;
  std::uint64_t factor;
};

std::uint64_t parse_scaled(std::string_view text, std::span<const Unit> units,
                           std::string_view expected) {
  __extension__ using Wide = unsigned __int128;
  std::string plain;
  for (const unsigned char c : text) {
    if (c != ' ' && c != '_') plain += static_cast<char>(std::tolower(c));
  }
  Wide digits = 0;
  Wide divisor = 1;
  std::size_t count = 0;
  std::size_t at = 0;
  for (bool fraction = false; at < plain.size() && count < 20; ++at) {
    if (plain[at] == '.' && !fraction) {
      fraction = true;
    } else if (is_digit(plain[at])) {
      digits = digits * 10 + (plain[at] - '0');
      if (fraction) divisor *= 10;
      ++count;
    } else {
      break;
    }
  }
  const auto unit = std::ranges::find(units, std::string_view(plain).substr(at), &Unit::suffix);
  if (count > 0 && unit != units.end()) {
    const Wide value = digits * unit->factor / divisor;
    const bool whole = unit->factor > 1 || digits % divisor == 0;
    if (whole && value <= UINT64_MAX) return static_cast<std::uint64_t>(value);
  }
  throw InvalidArgument(cat(quote(text), " is not ", expected));
}

}  // namespace

std::string shell_word(std::string_view text) {
  std::string shown = printable(text);
  if (shown.find_first_of(" !\"#$&'()*;<>?[\\]`{|}~") == std::string::npos) return shown;
  std::string word = "'";
  for (const char c : shown) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

bool is_ascii(std::string_view text) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  constexpr std::size_t kStep = 4 * sizeof(Words);
  const auto step_is_ascii = [](const char* at) {
    std::array<Words, 4> words;
    std::memcpy(words.data(), at, kStep);
    const Words any = words[0] | words[1] | words[2] | words[3];
    return ((any[0] | any[1]) & kHighBits) == 0;
  };
  if (text.size() >= kStep) {
    const char* last = text.data() + text.size() - kStep;  // May overlap the previous step.
    for (const char* at = text.data(); at < last; at += kStep) {
      if (!step_is_ascii(at)) return false;
    }
    return step_is_ascii(last);
  }
  std::uint64_t any = 0;
  for (; text.size() >= 8; text.remove_prefix(8)) any |= load<std::uint64_t>(text.data());
  for (const char byte : text) any |= static_cast<unsigned char>(byte);
  return (any & kHighBits) == 0;
}

std::size_t find_invalid_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string_view::npos;
  // simdjson does not say where the error is, so ask it about each character.
  for (std::size_t at = 0;;) {
    const std::size_t begin = at;
    next_code_point(text, at);
    if (!is_utf8(text.substr(begin, at - begin))) return begin;
  }
}

char32_t next_code_point(std::string_view text, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at++]);
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length - 1 > text.size() - at) return lead;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(at, length - 1)) {
    if (!is_continuation(byte)) return lead;
    code = code << 6 | (byte & 0x3F);
  }
  at += length - 1;
  return code;
}

std::size_t count_code_points(std::string_view text) {
  std::size_t count = 0;
  for (const char byte : text) count += static_cast<std::size_t>(!is_continuation(byte));
  return count;
}

std::string printable(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t begin = at;
    const char32_t code = next_code_point(text, at);
    const std::string_view sequence = text.substr(begin, at - begin);
    const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    if (is_utf8(sequence) && code >= 0x20 && (code < 0x7F || code >= 0xA0) && !reorders) {
      out += sequence;
    } else if (code == '\n') {
      out += "\\n";
    } else {
      for (const char c : sequence) out += "\\x" + to_hex({&c, 1});
    }
  }
  return out;
}

std::string quote(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return cat('"', printable(text), '"');
  while (limit > 0 && is_continuation(text[limit])) --limit;
  return cat('"', printable(text.substr(0, limit)), "…\"");
}

std::string to_hex(std::string_view bytes) {
  std::string out;
  for (const unsigned char c : bytes) {
    out += "0123456789abcdef"[c >> 4];
    out += "0123456789abcdef"[c & 15];
  }
  return out;
}

std::uint64_t parse_size(std::string_view text) {
  constexpr std::uint64_t kKiB = 1 << 10, kMiB = 1 << 20, kGiB = 1 << 30;
  constexpr std::uint64_t kTiB = 1ULL << 40, kPiB = 1ULL << 50;
  static constexpr Unit kUnits[] = {{"", 1},       {"b", 1},      {"k", kKiB},   {"kb", kKiB},
                                    {"kib", kKiB}, {"m", kMiB},   {"mb", kMiB},  {"mib", kMiB},
                                    {"g", kGiB},   {"gb", kGiB},  {"gib", kGiB}, {"t", kTiB},
                                    {"tb", kTiB},  {"tib", kTiB}, {"pb", kPiB},  {"pib", kPiB}};
  return parse_scaled(text, kUnits, "a size; write it like 4096, 512kb, 64mb or 1.5gb");
}

std::uint64_t parse_count(std::string_view text) {
  static constexpr Unit kUnits[] = {
      {"", 1}, {"k", 1'000}, {"m", 1'000'000}, {"b", 1'000'000'000}, {"t", 1'000'000'000'000}};
  return parse_scaled(text, kUnits, "a count; write it like 5000, 100k, 2m or 1b");
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return cat(bytes, " B");
  auto scaled = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; scaled >= 1024; ++unit) scaled /= 1024;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f %ciB", scaled, "KMGTPE"[unit]);
  return text.data();
}

bool natural_less(std::string_view a, std::string_view b) {
  const auto take_number = [](std::string_view text, std::size_t& at) {
    while (at < text.size() && text[at] == '0') ++at;
    const std::size_t begin = at;
    while (at < text.size() && is_digit(text[at])) ++at;
    return std::pair(at - begin, text.substr(begin, at - begin));
  };
  // "/" comes first, so that a folder's children stay together.
  const auto rank = [](char c) { return c == '/' ? -1 : static_cast<unsigned char>(c); };
  std::size_t i = 0;
  std::size_t j = 0;
  while (i < a.size() && j < b.size()) {
    if (is_digit(a[i]) && is_digit(b[j])) {
      const auto x = take_number(a, i);
      const auto y = take_number(b, j);
      if (x != y) return x < y;
    } else if (a[i++] != b[j++]) {
      return rank(a[i - 1]) < rank(b[j - 1]);
    }
  }
  return i == a.size() && j == b.size() ? a < b : i == a.size();
}

}  // namespace mdsio
