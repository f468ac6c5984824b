#include "writer/arrow/columns.h"

#include <algorithm>
#include <set>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {
namespace {

using Kind = ArrowType::Kind;

// Describes the part of `type` that no column (with `json`, no json column) can hold, if any.
std::string find_unsupported(const ArrowType& type, bool json) {
  if (type.kind == Kind::kUnsupported || (json && type.kind == Kind::kBinary)) return type.what;
  std::set<std::string_view> names;
  for (const ArrowType& child : type.children) {
    if (type.kind == Kind::kStruct && !names.insert(child.name).second) {
      return cat("a struct with two fields named ", quote(child.name));
    }
    if (std::string found = find_unsupported(child, json); !found.empty()) return found;
  }
  return {};
}

void refuse_unsupported(const ArrowType& field, bool json) {
  const std::string unsupported = find_unsupported(field, json);
  if (unsupported.empty()) return;
  throw InvalidArgument(
      cat("column ", quote(field.name), " cannot be stored: it holds ", unsupported,
          unsupported == "binary" ? " within other values, and JSON has no bytes" : "",
          ". Convert the column, or leave it out"));
}

// Nothing unless `list` holds numbers and all its rows are sure to be rectangular.
std::optional<std::string> array_encoding(const ArrowType& list) {
  std::string shape;
  bool fixed = true;
  const ArrowType* type = &list;
  for (; type->kind == Kind::kList; type = &type->children[0].values()) {
    const bool varies = type->shape.empty() && type->layout != ArrowType::Layout::kFixed;
    if (varies && type != &list) return std::nullopt;
    // A list whose length varies has the width 0, and an encoding cannot have a dimension of 0.
    for (const std::uint64_t size : type->shape.empty() ? Shape(1, type->width) : type->shape) {
      fixed = fixed && size != 0;
      shape += cat(shape.empty() ? ':' : ',', size);
    }
  }
  if (type->kind != Kind::kNumber) return std::nullopt;
  return cat("ndarray:", name_of(type->dtype), fixed ? shape : "");
}

std::string natural_encoding(const ArrowType& type) {
  switch (type.kind) {
    case Kind::kNumber:
      return std::string(type.dtype == DType::kInt64 ? "int" : name_of(type.dtype));
    case Kind::kText:
      return "str";
    case Kind::kBinary:
      return "bytes";
    case Kind::kDecimal:
      return "str_decimal";
    case Kind::kList:
      return array_encoding(type).value_or("json");
    case Kind::kShapedTensor:
      return array_encoding(type.children[0]).value_or("json");
    default:
      return type.is_time() ? "str" : "json";
  }
}

bool can_take(const Encoding& encoding, const ArrowType& type) {
  using To = Encoding::Kind;
  const To to = encoding.kind;
  const bool number = to == To::kInt || to == To::kScalar;
  const bool digits = to == To::kStrInt || to == To::kStrFloat || to == To::kStrDecimal;
  if (to == To::kJson) return true;
  switch (type.kind) {
    case Kind::kBool:
    case Kind::kNumber:
      return number || digits;
    case Kind::kText:
    case Kind::kJsonText:
      return to == To::kStr || to == To::kBytes || digits;
    case Kind::kDecimal:
      return to == To::kStr || number || digits;
    case Kind::kList:
    case Kind::kShapedTensor: {
      // An empty list may come with no type for its items.
      const Kind item = type.innermost().kind;
      return to == To::kArray &&
             (item == Kind::kNumber || item == Kind::kBool || item == Kind::kNull);
    }
    case Kind::kMap:
    case Kind::kStruct:
      return false;
    default:
      return !type.is_time() || to == To::kStr || number;
  }
}

}  // namespace

std::string arrow_encoding(const ArrowType& field, bool allows_base64) {
  std::string encoding = natural_encoding(field.values());
  refuse_unsupported(field, encoding == "json" && !allows_base64);
  return encoding;
}

Columns arrow_columns(const ArrowType& record) {
  Columns columns;
  for (const ArrowType& field : record.children) {
    if (!columns.emplace(field.name, arrow_encoding(field)).second) {
      throw InvalidArgument(cat("column ", quote(field.name), " is given twice"));
    }
  }
  return columns;
}

void check_storable(const ArrowType& field, const Column& column) {
  const ArrowType& type = field.values();
  refuse_unsupported(field,
                     column.encoding.kind == Encoding::Kind::kJson && type.kind != Kind::kBinary);
  if (can_take(column.encoding, type)) return;
  throw InvalidArgument(cat("column ", quote(column.name), " is ",
                            printable(column.encoding.to_string()), ", but each of its values is ",
                            type.what));
}

std::vector<std::size_t> match_fields(const ArrowType& record, const Schema& schema) {
  check_record_type(record);
  std::vector<std::size_t> fields;
  for (const Column& column : schema) {
    const auto count = std::ranges::count(record.children, column.name, &ArrowType::name);
    if (count != 1) {
      throw InvalidArgument(
          cat("column ", quote(column.name), count == 0 ? " is missing" : " is given twice"));
    }
    const auto field = std::ranges::find(record.children, column.name, &ArrowType::name);
    check_storable(*field, column);
    fields.push_back(field - record.children.begin());
  }
  return fields;
}

}  // namespace mdsio
