// One stored sample, decoded on demand. Immutable; copies share the bytes and keep them alive.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>
#include <mdsio/value.h>

namespace mdsio {

/// A decoded array. `data` borrows from its sample and need not be aligned.
struct Array {
  DType dtype = DType::kUInt8;
  Shape shape;
  Bytes data;
};

/// The values of one sample, by the names of their columns.
class Sample {
 public:
  Sample() = default;
  /// `bytes` is an encoded sample, which `owner` keeps alive together with `schema`.
  Sample(const Schema& schema, Bytes bytes, std::shared_ptr<const void> owner)
      : schema_(&schema), bytes_(bytes), owner_(std::move(owner)) {}

  const Schema& schema() const { return *schema_; }
  Bytes bytes() const { return bytes_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// A column's value as `T`:
  ///   a number type            any numeric column whose value `T` can hold, by the rules of Value
  ///   string_view, string      the stored bytes of any column that is not a number or an array
  ///   Array, vector<number>    an array column; the vector's type must be the array's
  /// Throws InvalidArgument for another type or an unknown name, and CorruptData for damage.
  template <class T>
  T get(std::string_view name) const {
    if constexpr (Number<T>) {
      T number;
      read_number(name, kDTypeOf<T>, reinterpret_cast<char*>(&number));
      return number;
    } else if constexpr (std::is_same_v<T, Array>) {
      return read_array(name, std::nullopt);
    } else if constexpr (std::is_constructible_v<T, std::string_view>) {
      return T(read_text(name));
    } else {
      using Element = typename T::value_type;
      const Bytes data = read_array(name, kDTypeOf<Element>).data;
      T numbers(data.size() / sizeof(Element));
      if (!data.empty()) std::memcpy(numbers.data(), data.data(), data.size());
      return numbers;
    }
  }

  /// A column's stored bytes, whatever its encoding.
  Bytes encoded(std::string_view name) const { return locate(name).second; }

 private:
  std::pair<const Column*, Bytes> locate(std::string_view name) const;
  void read_number(std::string_view name, DType type, char* out) const;
  Array read_array(std::string_view name, std::optional<DType> type) const;
  Bytes read_text(std::string_view name) const;

  const Schema* schema_ = nullptr;
  Bytes bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace mdsio
