// The values that a writer accepts. A Value borrows its text or array, like std::string_view.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <variant>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

namespace mdsio {

/// An array in C order and native byte order. `data` need not be aligned.
struct ArrayView {
  DType dtype = DType::kUInt8;
  Bytes data;
  /// Empty means one dimension, as long as `data`.
  std::span<const std::uint64_t> shape;
};

/// Bytes already in the column's encoding, such as a JPEG file. They are checked, not converted.
struct Encoded {
  Bytes data;
};

/// One column's value.
///
/// A number goes into any numeric column that can hold it: a float is rounded to a narrower float,
/// and any other change is an error. Text goes into `str` and `bytes`, as JSON text into `json`,
/// and as digits into the `str_…` columns. A range of numbers is a one-dimensional array.
class Value {
 public:
  using Variant =
      std::variant<std::monostate, std::int64_t, std::uint64_t, double, Bytes, Encoded, ArrayView>;

  /// Null, which only a `json` column holds.
  Value() = default;
  template <std::signed_integral T>
  Value(T number) : value_(static_cast<std::int64_t>(number)) {}
  template <std::unsigned_integral T>
    requires Number<T>
  Value(T number) : value_(static_cast<std::uint64_t>(number)) {}
  template <std::floating_point T>
  Value(T number) : value_(static_cast<double>(number)) {}
  template <std::convertible_to<std::string_view> T>
  Value(const T& text) : value_(Bytes(text)) {}
  Value(Encoded bytes) : value_(bytes) {}
  Value(ArrayView array) : value_(array) {}
  template <std::ranges::contiguous_range R, class T = std::ranges::range_value_t<R>>
    requires(Number<T> && !std::same_as<T, char>)
  Value(const R& numbers)
      : value_(ArrayView{kDTypeOf<T>,
                         {reinterpret_cast<const char*>(std::ranges::data(numbers)),
                          std::ranges::size(numbers) * sizeof(T)}}) {}

  const Variant& get() const { return value_; }

 private:
  Variant value_;
};

/// A value with the name of its column, for Writer::write().
struct Field {
  std::string_view name;
  Value value;
};

}  // namespace mdsio
