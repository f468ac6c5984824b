// An Arrow type, parsed from the C data interface. Plain values.
#pragma once

#include <string>
#include <vector>

#include <mdsio/schema.h>

#include "writer/arrow/abi.h"

namespace mdsio {

struct ArrowType {
  enum class Kind : std::uint8_t {
    kNull,
    kBool,
    kNumber,
    kText,
    kJsonText,
    kBinary,
    kDecimal,
    kDate,  ///< This and the next three are times.
    kTime,
    kTimestamp,
    kDuration,
    kList,
    kMap,
    kStruct,
    kShapedTensor,  ///< A struct of the values and their shape.
    kDictionary,    ///< One child: the values.
    kRunEnd,
    kDenseUnion,
    kSparseUnion,
    kUnsupported,
  };
  /// How the extent of a text, binary, list or map value is given.
  enum class Layout : std::uint8_t { kOffsets, kViews, kFixed };

  /// An unknown type becomes kUnsupported, because its field may never be written.
  /// Throws InvalidArgument if the struct is released or breaks the interface.
  static ArrowType parse(const ArrowSchema& schema);

  /// The type of the values, after resolving dictionaries and runs.
  const ArrowType& values() const;
  /// The type of the items in nested lists, or this type if it is no list.
  const ArrowType& innermost() const {
    return is_list() ? children[0].values().innermost() : *this;
  }

  bool is_integer() const { return kind == Kind::kNumber && !is_float(dtype); }
  bool is_list() const { return kind == Kind::kList || kind == Kind::kShapedTensor; }
  bool is_time() const { return kind >= Kind::kDate && kind <= Kind::kDuration; }

  std::string name;  ///< Of the field.
  std::string what;  ///< In words, for messages: "a timestamp".
  Kind kind = Kind::kUnsupported;
  Layout layout = Layout::kOffsets;
  DType dtype = DType::kInt32;  ///< Of a number, a time, an offset or a dictionary's index.
  std::int64_t width = 0;       ///< The bytes of a decimal, or the length of a fixed layout.
  int scale = 0;                ///< Digits after the point, of a decimal or of seconds.
  bool zoned = false;           ///< Whether a timestamp is an instant, counted in UTC.
  Shape shape;                  ///< Of a list that is a flattened tensor.
  std::vector<int> codes;       ///< Of a union's children.
  std::vector<ArrowType> children;
};

/// Throws InvalidArgument unless `type` is a struct, as that of a record batch is.
void check_record_type(const ArrowType& type);
/// Parses and checks the schema of a record batch.
ArrowType parse_record_type(const ArrowSchema& schema);

}  // namespace mdsio
