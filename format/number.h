// Converts numbers between Values, stored bytes and text.
#pragma once

#include <charconv>

#include <mdsio/value.h>

namespace mdsio {

/// Stores a numeric `value` as `type` at `out`. False if it is not a number or would change,
/// other than by rounding a float to a narrower float.
bool store_number(DType type, const Value& value, char* out);
/// The number stored as `type` at `bytes`.
Value load_number(DType type, const char* bytes);
/// Appends a numeric value as JSON.
void append_number(std::string& out, const Value& number);

/// Nothing unless all of `text` is a number that T can hold.
template <class T>
std::optional<T> parse_exactly(Bytes text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Calls `visit` with a zero of the C++ type for `type`. For float16, which has none, it is float.
template <class Visit>
auto visit_dtype(DType type, Visit visit) {
  const std::size_t size = size_of(type);
  if (is_float(type)) return size == 8 ? visit(0.0) : visit(0.0F);
  const auto integer = [&]<class T>(T zero) {
    return is_unsigned(type) ? visit(std::make_unsigned_t<T>{}) : visit(zero);
  };
  if (size <= 2) return size == 1 ? integer(std::int8_t{}) : integer(std::int16_t{});
  return size == 4 ? integer(std::int32_t{}) : integer(std::int64_t{});
}

}  // namespace mdsio
