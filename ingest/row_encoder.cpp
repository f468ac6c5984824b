#include "ingest/row_encoder.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "format/number.h"
#include "ingest/schema_inference.h"
#include "store/remote/crypto.h"

namespace mdsio::records {
namespace {

using Kind = Member::Kind;
using Stored = Encoding::Kind;

// Every double from 2^53 on is whole, so parsing may have rounded a fraction away.
bool is_rounded(const Value& number) {
  const auto* value = std::get_if<double>(&number.get());
  return value != nullptr && std::fabs(*value) >= 0x1p53;
}

// Stricter than OpenSSL's decoder, which skips some invalid characters.
bool is_base64(Bytes text) {
  if (text.size() % 4 != 0) return false;
  text.remove_suffix(text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0);
  return std::ranges::all_of(text, [](char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '/' && c <= '9') || c == '+';
  });
}

}  // namespace

void refuse_key(Bytes key, const Schema& schema) {
  throw BadRow("unknown key",
               cat("the key ", quote(key), " is not one of the columns (", schema.describe(),
                   "). To leave it out, name the columns with --columns"),
               std::string(key));
}

RowEncoder::RowEncoder(const Schema& schema, bool drop_unknown)
    : schema_(schema),
      drop_unknown_(drop_unknown),
      encoder_(schema),
      fields_(schema.size()),
      values_(schema.size()) {
  for (std::size_t i = 0; i < schema.size(); ++i) column_positions_[schema[i].name] = i;
}

std::span<const Bytes> RowEncoder::encode(Bytes row, Syntax syntax) {
  const auto members = parser_.parse(row, syntax);
  if (key_order_ != parser_.key_order()) match_keys(members);
  try {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      Field& field = fields_[i];
      values_[i] =
          field.member == kAbsent ? Value() : convert(schema_[i], members[field.member], field);
    }
    return encoder_.encode(values_);
  } catch (const InvalidValue& error) {
    throw BadRow(error);
  }
}

void RowEncoder::match_keys(std::span<const Member> members) {
  for (Field& field : fields_) field.member = kAbsent;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (const auto found = column_positions_.find(members[i].key);
        found != column_positions_.end()) {
      fields_[found->second].member = i;
    } else if (!drop_unknown_) {
      refuse_key(members[i].key, schema_);
    }
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const Column& column = schema_[i];
    if (fields_[i].member != kAbsent || column.encoding.kind == Stored::kJson) continue;
    throw BadRow("missing key: " + column.name, cat("column ", quote(column.name), " is missing"),
                 column.name);
  }
  key_order_ = parser_.key_order();
}

Value RowEncoder::convert(const Column& column, const Member& member, Field& field) {
  const bool is_long = member.kind == Kind::kLongInteger || member.kind == Kind::kLongFloat;
  switch (column.encoding.kind) {
    case Stored::kJson:
      return parser_.json(field.member);
    case Stored::kStr:
      if (member.kind == Kind::kText) return member.value;
      break;
    case Stored::kInt:
    case Stored::kScalar:
      if (member.kind != Kind::kNumber) break;
      if (is_float(*column.encoding.dtype) || !is_rounded(member.value)) return member.value;
      break;
    case Stored::kStrInt:
      if (is_rounded(member.value)) break;
      [[fallthrough]];
    case Stored::kStrFloat:
      if (member.kind == Kind::kText || member.kind == Kind::kNumber) return member.value;
      if (is_long) return parser_.json(field.member);
      break;
    case Stored::kStrDecimal:
      if (member.kind == Kind::kText) return member.value;
      if (is_long || member.kind == Kind::kNumber) return parser_.json(field.member);
      break;
    case Stored::kArray:
      if (const Numbers* numbers = parser_.numbers(field.member)) {
        return convert_array(column, *numbers, field);
      }
      refuse(column, member, field, "it is not a rectangular list of numbers");
    default:
      if (member.kind != Kind::kText) break;
      const auto text = std::get<Bytes>(member.value.get());
      if (!is_base64(text)) refuse(column, member, field, "bytes are given as Base64");
      field.bytes = net::decode_base64(text).value();
      return Encoded{field.bytes};
  }
  refuse(column, member, field,
         member.kind == Kind::kBrokenText ? "it holds half of a surrogate pair" : "");
}

Value RowEncoder::convert_array(const Column& column, const Numbers& numbers, Field& field) {
  std::optional<DType> dtype = column.encoding.dtype;
  if (!dtype) {
    NumberRange range;
    for (const Value& number : numbers.values) range.add(number);
    dtype = range.dtype();
  }
  if (!dtype) refuse_value(column, "a list of numbers that no one type holds exactly");
  const std::size_t width = size_of(*dtype);
  field.bytes.resize(numbers.values.size() * width);
  char* out = field.bytes.data();
  for (const Value& number : numbers.values) {
    if (!store_number(*dtype, number, out) || (!is_float(*dtype) && is_rounded(number))) {
      refuse_value(column, cat("a list that holds ", describe_value(number)));
    }
    out += width;
  }
  field.shape = numbers.shape;
  return ArrayView{*dtype, field.bytes, field.shape};
}

void RowEncoder::refuse(const Column& column, const Member& member, const Field& field,
                        std::string_view why) {
  constexpr std::size_t kShown = 60;
  std::string what;
  if (member.kind == Kind::kText) {
    what = "the text " + quote(std::get<Bytes>(member.value.get()), kShown);
  } else {
    const std::string quoted = quote(parser_.json(field.member), kShown);
    what = quoted.substr(1, quoted.size() - 2);
  }
  refuse_value(column, cat(what, why.empty() ? "" : ": ", why));
}

}  // namespace mdsio::records
