#include "export/sample_column.h"

#include <mdsio/error.h>

#include "base/text.h"
#include "export/json_column.h"
#include "format/decode.h"
#include "format/sample_json.h"

namespace mdsio {
namespace {

using From = Encoding::Kind;
using To = OutColumn::Kind;

OutColumn list_of(OutColumn item, To kind, std::uint64_t width = 0) {
  item.name = "item";
  return {.kind = kind, .width = width, .children = {std::move(item)}};
}

OutColumn array_type(DType dtype, const Shape& shape, To lists) {
  OutColumn type{.kind = To::kNumber, .dtype = dtype};
  for (std::size_t i = shape.size(); i-- > 0;) type = list_of(std::move(type), lists, shape[i]);
  return type;
}

bool widen_for_array(OutColumn& type, const Array& array) {
  if (has_too_many_empty_rows(array)) {
    throw InvalidArgument("an empty array of more than a million rows cannot be exported");
  }
  if (type.kind == To::kNull) {
    std::string name = std::move(type.name);
    type = array_type(array.dtype, array.shape, To::kList);
    type.name = std::move(name);
    return true;
  }
  const OutColumn* leaf = &type;
  std::size_t dimensions = 0;
  for (; leaf->kind == To::kList; leaf = leaf->children.data()) ++dimensions;
  if (dimensions != array.shape.size() || leaf->dtype != array.dtype) {
    throw InvalidArgument(cat("it is a ", array.shape.size(), "-dimensional array of ",
                              name_of(array.dtype), " after a ", dimensions, "-dimensional one of ",
                              name_of(leaf->dtype), ", and the column of a table has one type. ",
                              "Export to JSON Lines, or leave the column out"));
  }
  return false;
}

void add_array(OutColumn& column, std::span<const std::uint64_t> shape, Bytes data) {
  if (shape.empty()) return column.add(data);
  OutColumn& items = column.children[0];
  if (shape.size() == 1) {
    items.add(data);
  } else {
    for (std::uint64_t i = 0; i < shape[0]; ++i) {
      const std::size_t row = data.size() / shape[0];
      add_array(items, shape.subspan(1), data.substr(i * row, row));
    }
  }
  column.end_row();
}

Array array_of(const Encoding& encoding, Bytes value) {
  Array array;
  decode_array(encoding, value, array);
  return array;
}

}  // namespace

OutColumn arrow_type(const Encoding& encoding, bool json_as_text) {
  switch (encoding.kind) {
    case From::kInt:
    case From::kScalar:
      return {.kind = To::kNumber, .dtype = *encoding.dtype};
    case From::kStr:
    case From::kStrInt:
    case From::kStrFloat:
    case From::kStrDecimal:
      return {.kind = To::kText};
    case From::kJson:
      return {.kind = json_as_text ? To::kJsonText : To::kNull};
    case From::kArray:
      return encoding.shape ? array_type(*encoding.dtype, *encoding.shape, To::kFixedList)
                            : OutColumn();
    case From::kPilList:
    case From::kJpegList:
    case From::kPngList:
    case From::kJpegArray:
      return list_of({.kind = To::kBinary}, To::kList);
    default:
      return {.kind = To::kBinary};
  }
}

bool widen_for_value(OutColumn& type, const Encoding& encoding, Bytes value) {
  if (encoding.kind == From::kJson) return widen_for_json(type, value);
  return encoding.kind == From::kArray && !encoding.shape &&
         widen_for_array(type, array_of(encoding, value));
}

void add_value(OutColumn& column, const Encoding& encoding, Bytes value) {
  if (encoding.kind == From::kJson) return add_json(column, value);
  if (encoding.kind == From::kArray) {
    const Array array = array_of(encoding, value);
    return add_array(column, array.shape, array.data);
  }
  if (column.kind != To::kList) return column.add(value);
  for (const Bytes item : decode_list(encoding, value)) column.children[0].add(item);
  column.end_row();
}

}  // namespace mdsio
