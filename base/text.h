// Helpers for messages, for UTF-8, and for the sizes and counts that users type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace mdsio {

/// Joins text, characters and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  const auto add = [&]<class T>(const T& part) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char>) {
      out += std::to_string(part);
    } else {
      out += part;
    }
  };
  (add(parts), ...);
  return out;
}

/// `text` with control characters and bytes that are not UTF-8 escaped, safe for a terminal.
std::string printable(std::string_view text);
/// `printable(text)` in double quotes, cut short past `limit` bytes.
std::string quote(std::string_view text, std::size_t limit = 200);
/// `printable(text)` as one argument of a command that the user will paste.
std::string shell_word(std::string_view text);
/// The size of the UTF-8 byte order mark that `text` begins with, or 0.
inline std::size_t bom_size(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
}
bool is_ascii(std::string_view text);
/// The offset of the first byte that is not part of valid UTF-8, or npos.
std::size_t find_invalid_utf8(std::string_view text);
/// Decodes the UTF-8 character at `text[at]` and moves `at` past it. A byte that starts no complete
/// sequence is returned as it is.
char32_t next_code_point(std::string_view text, std::size_t& at);
std::size_t count_code_points(std::string_view text);
std::string to_hex(std::string_view bytes);

/// "64mb", "1.5 GiB", "4096": powers of 1024. Throws InvalidArgument.
std::uint64_t parse_size(std::string_view text);
/// "100k", "2m", "1b": powers of 1000. Throws InvalidArgument.
std::uint64_t parse_count(std::string_view text);
/// "63.2 MiB"
std::string format_size(std::uint64_t bytes);

/// Compares runs of digits as numbers, so that "part2" comes before "part10".
bool natural_less(std::string_view a, std::string_view b);

}  // namespace mdsio
