#include "format/number.h"

#include <cmath>
#include <limits>
#include <utility>

#include "base/endian.h"
#include "base/json_text.h"

namespace mdsio {
namespace {

// Rounds to the nearest half-precision number, ties to even, in one step as NumPy does.
std::uint16_t to_half(double number) {
  const unsigned sign = std::signbit(number) ? 0x8000 : 0;
  const double size = std::fabs(number);
  if (std::isnan(number)) return sign | 0x7E00;
  if (size >= 65520) return sign | 0x7C00;
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  // The leading 1 of the significand carries into the exponent field.
  const auto significand = static_cast<unsigned>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return sign | ((static_cast<unsigned>(exponent + 14) << 10) + significand);
}

double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = std::ldexp(fraction + (exponent != 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction != 0 ? NAN : INFINITY;
  return (bits & 0x8000) != 0 ? -size : size;
}

// Whether `number` is exactly a value of the integer type T.
template <class T>
bool is_whole(double number) {
  // The maximum plus one is a power of two, which a double holds exactly.
  constexpr double kEnd = 2.0 * static_cast<double>((std::numeric_limits<T>::max() >> 1) + 1);
  return number >= static_cast<double>(std::numeric_limits<T>::min()) && number < kEnd &&
         std::trunc(number) == number;
}

template <class T, class From>
bool store_integer(From number, char* out) {
  if constexpr (std::is_floating_point_v<From>) {
    if (!is_whole<T>(number)) return false;
  } else if (!std::in_range<T>(number)) {
    return false;
  }
  put(out, static_cast<T>(number));
  return true;
}

template <class From>
bool survives(From number, double stored) {
  if constexpr (std::is_floating_point_v<From>) {
    return std::isfinite(stored) || !std::isfinite(number);
  } else {
    return is_whole<From>(stored) && static_cast<From>(stored) == number;
  }
}

template <class From>
bool store(DType type, From number, char* out) {
  if (type == DType::kFloat16) {
    put(out, to_half(static_cast<double>(number)));
    return survives(number, from_half(load<std::uint16_t>(out)));
  }
  return visit_dtype(type, [&]<class T>(T /*zero*/) {
    if constexpr (std::is_integral_v<T>) {
      return store_integer<T>(number, out);
    } else {
      put(out, static_cast<T>(number));
      return survives(number, load<T>(out));
    }
  });
}

}  // namespace

bool store_number(DType type, const Value& value, char* out) {
  if (const auto* number = std::get_if<std::int64_t>(&value.get()))
    return store(type, *number, out);
  if (const auto* number = std::get_if<double>(&value.get())) return store(type, *number, out);
  const auto* number = std::get_if<std::uint64_t>(&value.get());
  return number != nullptr && store(type, *number, out);
}

Value load_number(DType type, const char* bytes) {
  if (type == DType::kFloat16) return from_half(load<std::uint16_t>(bytes));
  return visit_dtype(type, [&]<class T>(T /*zero*/) { return Value(load<T>(bytes)); });
}

void append_number(std::string& out, const Value& number) {
  if (const auto* real = std::get_if<double>(&number.get())) return append_json_float(out, *real);
  const auto* integer = std::get_if<std::int64_t>(&number.get());
  out += integer != nullptr ? std::to_string(*integer)
                            : std::to_string(std::get<std::uint64_t>(number.get()));
}

}  // namespace mdsio
