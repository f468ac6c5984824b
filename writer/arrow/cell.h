// One value of an Arrow array, and the ways to read it. Borrows the type and the array.
#pragma once

#include <stdexcept>

#include <mdsio/value.h>

#include "writer/arrow/type.h"

namespace mdsio {

/// Throws InvalidArgument unless `array` has the buffers and children that `type` needs. The
/// interface does not give the sizes of buffers, so the producer is trusted on those.
void check_array(const ArrowType& type, const ArrowArray& array);

/// A value that no column can hold. what() completes "the value is …".
class UnfitValue : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Cell {
 public:
  /// Value `i` of a checked array, after resolving dictionaries, runs and unions.
  /// Throws UnfitValue where an index points past its array.
  Cell(const ArrowType& type, const ArrowArray& array, std::int64_t i);

  const ArrowType& type() const { return *type_; }
  bool is_null() const { return null_; }

  bool boolean() const { return bit(1); }
  /// For numeric and temporal types.
  Value number() const;
  /// For types stored as integers.
  std::int64_t integer() const { return integer_at(1, at_); }
  /// For text, binary and decimal types.
  Bytes bytes() const;
  /// For a struct.
  Cell field(std::size_t i) const { return {type_->children[i], *array_->children[i], at_}; }

  struct Items {
    const ArrowType& type;
    const ArrowArray& array;
    std::int64_t first;
    std::int64_t size;

    Cell operator[](std::int64_t i) const { return {type, array, first + i}; }
    /// Their bytes, if they are plain numbers and none is null.
    std::optional<Bytes> numbers() const;
  };
  /// The items of a list or map, or a tensor's values in row-major order.
  Items items() const;
  /// A tensor's shape, checked against the number of items. Empty for a plain list.
  Shape shape() const;

 private:
  const char* buffer(int i) const { return static_cast<const char*>(array_->buffers[i]); }
  bool bit(int buffer) const;
  std::int64_t integer_at(int buffer, std::int64_t at) const;
  std::int64_t find_run() const;
  Cell union_member() const;

  const ArrowType* type_;
  const ArrowArray* array_;
  std::int64_t at_;  // Includes the array's offset.
  bool null_ = false;
};

}  // namespace mdsio
