// Checks and writes JSON in the dialect of Python's json module, which has NaN, Infinity and
// integers of any length. No C++ library accepts it, and shards must match Mosaic's byte for byte.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mdsio {

struct JsonError {
  std::size_t offset;
  std::string_view cause;  ///< A static string.
};

/// The first error, or nothing if `text` is one JSON value with only white space around it.
std::optional<JsonError> find_json_error(std::string_view text);

/// The text of a valid JSON string. Nothing if it has half a surrogate pair, which UTF-8 cannot
/// hold.
std::optional<std::string> unquote_json(std::string_view quoted);
/// Valid JSON on one line, spaced as Python writes it.
std::string respace_json(std::string_view text);

/// Appends UTF-8 `text` as a JSON string, escaping non-ASCII characters if `ascii`.
void append_json_string(std::string& out, std::string_view text, bool ascii = true);
/// Appends a JSON array, calling `append(item)` to write each item.
template <class Items, class Append>
void append_json_list(std::string& out, const Items& items, Append append) {
  out += '[';
  for (const auto& item : items) {
    if (out.back() != '[') out += ", ";
    append(item);
  }
  out += ']';
}

/// Appends the shortest digits that read back as `number`, or NaN, Infinity or -Infinity.
void append_json_float(std::string& out, double number);
/// Python's repr() of a float: "0.1", "1e+16", "nan", "-inf".
std::string python_float(double number);

}  // namespace mdsio
