#include "writer/arrow/rows.h"

#include <algorithm>

#include "base/text.h"
#include "format/encode.h"
#include "format/number.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/to_text.h"

namespace mdsio {
namespace {

using Kind = ArrowType::Kind;

// The shape that a list has if it is rectangular, going by its first items.
void measure(const Cell& list, Shape& shape) {
  const Cell::Items items = list.items();
  const Shape own = list.shape();
  if (own.empty()) shape.push_back(items.size);
  shape.insert(shape.end(), own.begin(), own.end());
  if (items.size != 0) {
    if (!items[0].is_null() && items[0].type().is_list()) measure(items[0], shape);
    return;
  }
  for (const auto* type = &items.type.values(); type->is_list();
       type = &type->children[0].values()) {
    if (type->shape.empty()) shape.push_back(type->width);
    shape.insert(shape.end(), type->shape.begin(), type->shape.end());
  }
}

bool counts_nulls(const ArrowType& type, const ArrowArray& array) {
  if (type.kind == Kind::kUnsupported) return false;
  if (type.kind == Kind::kNull || array.null_count != 0) return true;
  if (type.kind == Kind::kDictionary) return counts_nulls(type.children[0], *array.dictionary);
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    if (counts_nulls(type.children[i], *array.children[i])) return true;
  }
  return false;
}

bool holds_null(const Cell& cell) {
  if (cell.is_null() || !cell.type().is_list()) return cell.is_null();
  const Cell::Items items = cell.items();
  if (items.numbers()) return false;
  for (std::int64_t i = 0; i < items.size; ++i) {
    if (holds_null(items[i])) return true;
  }
  return false;
}

}  // namespace

Value CellConverter::convert(const ArrowType& type, const ArrowArray& array, std::int64_t i) {
  try {
    return from_cell(Cell(type, array, i));
  } catch (const UnfitValue& value) {
    refuse_value(column_, value.what());
  }
}

Value CellConverter::convert_field(const ArrowType& record, const ArrowArray& batch,
                                   std::size_t field, std::int64_t i) {
  if (batch.null_count != 0 && Cell(record, batch, i).is_null()) return {};
  return convert(record.children[field], *batch.children[field], batch.offset + i);
}

Value CellConverter::from_cell(const Cell& cell) {
  if (cell.is_null()) return {};
  const Kind kind = cell.type().kind;
  if (kind == Kind::kBinary) return Encoded{cell.bytes()};
  if (kind == Kind::kNumber) return cell.number();
  scratch_.clear();
  if (column_.encoding.kind == Encoding::Kind::kJson) {
    append_json(scratch_, cell);
    return scratch_;
  }
  if (kind == Kind::kBool) return cell.boolean() ? 1 : 0;
  if (kind == Kind::kText || kind == Kind::kJsonText) return cell.bytes();
  if (kind == Kind::kDecimal) return from_decimal(cell);
  if (cell.type().is_list()) return from_list(cell);
  if (!cell.type().is_time()) throw UnfitValue(cell.type().what);
  if (column_.encoding.kind != Encoding::Kind::kStr) return cell.number();
  append_time(scratch_, cell);
  return scratch_;
}

// A numeric column treats a decimal like the equal integer or float.
Value CellConverter::from_decimal(const Cell& cell) {
  append_decimal(scratch_, cell);
  if (!column_.encoding.dtype) return scratch_;
  std::string whole = scratch_;
  if (const std::size_t exponent = whole.find('E'); exponent != whole.npos) {
    const int zeros = -cell.type().scale;
    whole.resize(exponent);
    if (zeros > 0 || whole == "0") {
      std::erase(whole, '.');
      whole.append(std::clamp(zeros, 0, 21), '0');
    } else {
      whole.clear();
    }
  } else if (const std::size_t point = whole.find('.');
             point != whole.npos && whole.find_first_not_of('0', point + 1) == whole.npos) {
    whole.resize(point);
  }
  if (const auto number = parse_exactly<std::int64_t>(whole)) return *number;
  if (const auto number = parse_exactly<std::uint64_t>(whole)) return *number;
  const auto real = parse_exactly<double>(scratch_);
  if (!real || !is_float(*column_.encoding.dtype)) throw UnfitValue("the decimal " + scratch_);
  return *real;
}

Value CellConverter::from_list(const Cell& cell) {
  const ArrowType& item = cell.type().innermost();
  const DType dtype =
      column_.encoding.dtype.value_or(item.kind == Kind::kNumber ? item.dtype : DType::kUInt8);
  shape_.clear();
  measure(cell, shape_);
  const Cell::Items items = cell.items();
  if (const auto numbers = items.numbers(); numbers && items.type.dtype == dtype) {
    return ArrayView{dtype, *numbers, shape_};
  }
  gather(cell, 0, dtype);
  return ArrayView{dtype, scratch_, shape_};
}

void CellConverter::gather(const Cell& list, std::size_t depth, DType dtype) {
  const Cell::Items items = list.items();
  Shape own = list.shape();
  if (own.empty()) own.push_back(items.size);
  if (depth + own.size() > shape_.size() ||
      !std::ranges::equal(own, std::span(shape_).subspan(depth, own.size()))) {
    throw UnfitValue("a list of lists that differ in length");
  }
  if (const auto numbers = items.numbers()) {
    if (items.type.dtype == dtype) {
      scratch_ += *numbers;
      return;
    }
    for (std::size_t at = 0; at < numbers->size(); at += size_of(items.type.dtype)) {
      add_number(load_number(items.type.dtype, numbers->data() + at), dtype);
    }
    return;
  }
  for (std::int64_t i = 0; i < items.size; ++i) {
    const Cell item = items[i];
    if (item.is_null()) throw UnfitValue("a list with a null in it");
    if (item.type().is_list()) {
      gather(item, depth + own.size(), dtype);
    } else if (item.type().kind == Kind::kBool) {
      add_number(item.boolean() ? 1 : 0, dtype);
    } else if (item.type().kind == Kind::kNumber) {
      add_number(item.number(), dtype);
    } else {
      throw UnfitValue(cat("a list with ", item.type().what, " in it"));
    }
  }
}

void CellConverter::add_number(const Value& number, DType dtype) {
  char bytes[8];
  if (!store_number(dtype, number, bytes)) {
    std::string text;
    append_number(text, number);
    throw UnfitValue(cat("a list with ", text, " in it"));
  }
  scratch_.append(bytes, size_of(dtype));
}

ArrowRows::ArrowRows(ArrowType record, const Schema& schema)
    : record_(std::move(record)),
      fields_(match_fields(record_, schema)),
      converters_(schema.begin(), schema.end()),
      values_(schema.size()) {}

std::int64_t ArrowRows::bind(const ArrowArray& batch) {
  check_array(record_, batch);
  batch_ = &batch;
  return batch.length;
}

std::span<const Value> ArrowRows::row(std::int64_t i) {
  for (std::size_t column = 0; column < values_.size(); ++column) {
    values_[column] = converters_[column].convert_field(record_, *batch_, fields_[column], i);
  }
  return values_;
}

void find_nulls(const ArrowType& record, const ArrowArray& batch, std::set<std::string>& names) {
  check_array(record, batch);
  for (std::size_t field = 0; field < record.children.size(); ++field) {
    const ArrowType& type = record.children[field];
    if (names.contains(type.name)) continue;
    if (batch.null_count == 0 && !counts_nulls(type, *batch.children[field])) continue;
    for (std::int64_t i = 0; i < batch.length; ++i) {
      try {
        const Cell row(record, batch, i);
        if (!row.is_null() && !holds_null(row.field(field))) continue;
        names.insert(type.name);
        break;
      } catch (const UnfitValue&) {
        // Ignored: the row is refused when it is converted.
      }
    }
  }
}

}  // namespace mdsio
