#include "format/widen.h"

#include <mdsio/schema.h>

#include "base/text.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

bool is_file(Kind kind) {
  return kind == Kind::kBytes || kind == Kind::kJpeg || kind == Kind::kPng;
}

bool fits_json(Kind kind) { return kind >= Kind::kStr && kind <= Kind::kArray; }

bool holds(DType wide, DType type) {
  if (is_float(wide)) return size_of(type) < size_of(wide) || type == wide;
  if (is_float(type) || (is_unsigned(wide) && !is_unsigned(type))) return false;
  return size_of(type) < size_of(wide) || type == wide;
}

std::optional<DType> common_type(DType a, DType b) {
  for (const DType wide : {a, b, DType::kInt64}) {
    if (holds(wide, a) && holds(wide, b)) return wide;
  }
  return is_float(a) || is_float(b) ? std::optional(DType::kFloat64) : std::nullopt;
}

}  // namespace

std::optional<std::string> widen(const std::string& a, const std::string& b) {
  const Encoding x = Encoding::parse(a), y = Encoding::parse(b);
  if (x == y) return a;
  // An image column takes a file of any image format.
  if (is_file(x.kind) && is_file(y.kind)) return y.kind == Kind::kBytes ? b : a;
  if (!fits_json(x.kind) || !fits_json(y.kind)) return std::nullopt;
  const bool arrays = x.kind == Kind::kArray;
  if (arrays != (y.kind == Kind::kArray)) return "json";
  if (arrays && (!x.dtype || !y.dtype)) return "ndarray";
  const auto is_whole = [](const Encoding& e) {
    return e.kind == Kind::kStrInt || (e.dtype && !is_float(*e.dtype));
  };
  const auto type = x.dtype && y.dtype ? common_type(*x.dtype, *y.dtype) : std::nullopt;
  if (!type) return !arrays && is_whole(x) && is_whole(y) ? "str_int" : "json";
  if (*type == *x.dtype && (!x.shape || x.shape == y.shape)) return a;
  if (arrays) return cat("ndarray:", name_of(*type));
  return *type == DType::kInt64 ? "int" : std::string(name_of(*type));
}

}  // namespace mdsio
