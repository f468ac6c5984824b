// JSON text as Python's json module writes it, NaN, Infinity and integers of any length included.
// No JSON library takes that dialect, and shards must match Mosaic's to the byte.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mdsio {

inline constexpr std::size_t kMaxJsonDepth = 1024;

struct JsonFault {
  std::size_t offset;
  std::string_view cause;  ///< A static string.
};

/// Nothing if `text` is one JSON value with only white space around it.
std::optional<JsonFault> find_json_fault(std::string_view text);

/// Appends UTF-8 `text` as a JSON string, with \uXXXX for all that is not ASCII if `ascii`.
void append_json_string(std::string& out, std::string_view text, bool ascii = true);
/// Appends the shortest digits that read back as `number`, or NaN, Infinity or -Infinity.
void append_json_float(std::string& out, double number);
/// Python's repr() of a float: "0.1", "1e+16", "nan", "-inf".
std::string python_float(double number);

}  // namespace mdsio
