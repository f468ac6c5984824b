// Unaligned little-endian loads and stores.
#pragma once

#include <bit>
#include <cstring>
#include <string>

namespace mdsio {

static_assert(std::endian::native == std::endian::little, "mdsio needs a little-endian machine");

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void put(char* out, T value) {
  std::memcpy(out, &value, sizeof value);
}

template <class T>
void append_le(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace mdsio
