#include "writer/column_growth.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/encode.h"
#include "format/number.h"
#include "format/sample_json.h"
#include "format/widen.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;
using Item = ColumnGrowth::Item;

template <class... Types>
bool is_one_of(const Value& value) {
  return (std::holds_alternative<Types>(value.get()) || ...);
}

bool is_null(const Value& value) { return is_one_of<std::monostate>(value); }

bool holds_exactly(DType type, const Value& number) {
  char stored[8];
  if (!store_number(type, number, stored)) return false;
  const auto* real = std::get_if<double>(&number.get());
  return real == nullptr || !is_float(type) || std::isnan(*real) ||
         std::get<double>(load_number(type, stored).get()) == *real;
}

std::string nullable_encoding(const Column& column) {
  const std::string encoding = column.encoding.to_string();
  // JSON has no decimals, so the column could not take its usual values any more.
  if (column.encoding.kind != Kind::kStrDecimal && widen(encoding, "json")) return "json";
  throw InvalidValue(cat("column ", quote(column.name), " is ", printable(encoding),
                         ", which cannot be null or missing. Write such samples with another "
                         "writer, whose columns leave it out: readers then see null"),
                     column.name);
}

std::string wider_encoding(const Column& column, const Item& item) {
  const Encoding& encoding = column.encoding;
  const bool is_number = encoding.kind == Kind::kInt || encoding.kind == Kind::kScalar;
  const bool has_over_64_bits = is_number && item.encoding == "str_int";
  if (!has_over_64_bits && is_wide_enough(encoding, item.value)) return encoding.to_string();
  if (is_null(item.value)) return nullable_encoding(column);
  const std::string wide = widen(encoding.name, item.encoding).value_or("json");
  return is_wide_enough(Encoding::parse(wide), item.value) ? wide : "json";
}

}  // namespace

bool is_wide_enough(const Encoding& encoding, const Value& value) {
  if (is_null(value)) return encoding.kind == Kind::kJson;
  if (!is_one_of<std::int64_t, std::uint64_t, double>(value)) return true;
  switch (encoding.kind) {
    case Kind::kInt:
    case Kind::kScalar:
      return holds_exactly(*encoding.dtype, value);
    case Kind::kStrInt:
      return !is_one_of<double>(value);
    case Kind::kStrFloat:
      return holds_exactly(DType::kFloat64, value);
    default:
      return true;
  }
}

std::string infer_encoding(const Value& value) {
  if (is_null(value)) return "json";
  if (is_one_of<double>(value)) return "float64";
  if (is_one_of<Encoded>(value)) return "bytes";
  if (const auto* text = std::get_if<Bytes>(&value.get())) {
    return find_invalid_utf8(*text) == Bytes::npos ? "str" : "bytes";
  }
  if (const auto* array = std::get_if<ArrayView>(&value.get())) {
    return cat("ndarray:", name_of(array->dtype));
  }
  return holds_exactly(DType::kInt64, value) ? "int" : "uint64";
}

ColumnGrowth::ColumnGrowth(Columns known, const Schema& first) : given_(first.to_columns()) {
  given_.merge(known);
}

Schema ColumnGrowth::widened(const Schema& schema, std::span<const Item> sample) const {
  Columns columns = schema.to_columns();
  for (const Column& column : schema) {
    const auto item = std::ranges::find(sample, column.name, &Item::name);
    columns[column.name] =
        item == sample.end() ? nullable_encoding(column) : wider_encoding(column, *item);
  }
  for (const Item& item : sample) {
    if (std::ranges::count(sample, item.name, &Item::name) > 1) {
      throw InvalidValue(cat("column ", quote(item.name), " is given twice"), item.name);
    }
    if (schema.find(item.name)) continue;
    const auto known = given_.find(item.name);
    if (known == given_.end()) {
      columns[item.name] = item.encoding;
    } else if (!is_null(item.value)) {  // Otherwise readers see null as it is.
      columns[item.name] = wider_encoding({item.name, Encoding::parse(known->second)}, item);
    }
  }
  return columns == schema.to_columns() ? schema : Schema(columns);
}

bool ColumnGrowth::has_grown(const Column& column) const {
  const auto given = given_.find(column.name);
  return given == given_.end() || given->second != column.encoding.to_string();
}

Value ColumnGrowth::adapt(const Column& column, const Value& value, std::string& scratch) const {
  if (column.encoding.kind != Kind::kJson || !is_one_of<Bytes, ArrayView>(value) ||
      !has_grown(column)) {
    return value;
  }
  const Schema plain(Columns{{column.name, is_one_of<Bytes>(value) ? "str" : "ndarray"}});
  SampleEncoder encoder(plain);
  std::string stored;
  for (const Bytes part : encoder.encode({&value, 1})) stored += part;
  scratch.clear();
  append_value_json(scratch, plain[0].encoding, Bytes(stored).substr(plain.head_size()));
  return Encoded{scratch};
}

}  // namespace mdsio
