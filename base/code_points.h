// The length of UTF-8 text.
#pragma once

#include <cstddef>
#include <string_view>

namespace mdsio {

inline std::size_t count_code_points(std::string_view text) {
  std::size_t count = 0;
  for (const char byte : text) count += static_cast<std::size_t>((byte & 0xC0) != 0x80);
  return count;
}

}  // namespace mdsio
