#include "ingest/row_encoder.h"

#include <algorithm>
#include <cmath>

#include "base/json_text.h"
#include "base/text.h"
#include "format/number.h"
#include "ingest/schema_inference.h"
#include "store/http/url.h"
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

RowEncoder::RowEncoder(ColumnRules rules)
    : rules_(std::move(rules)),
      encoder_(schema_),
      fields_(schema_.size()),
      values_(schema_.size()) {
  for (std::size_t i = 0; i < schema_.size(); ++i) {
    column_positions_[schema_[i].name] = i;
    fields_[i].is_inferred = rules_.inferred.contains(schema_[i].name);
    fields_[i].is_text = rules_.nullable_text.contains(schema_[i].name);
  }
}

std::span<const Value> RowEncoder::convert_row(Bytes row, Syntax syntax, Bytes more) {
  members_ = parser_.parse(row, syntax, more);
  if (key_order_ != parser_.key_order()) match_keys(members_);
  try {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      Field& field = fields_[i];
      if (field.member == kAbsent) {
        values_[i] = Value();
        continue;
      }
      const Member& member = members_[field.member];
      values_[i] = member.is_cell() ? convert_cell(schema_[i], member, field)
                                    : convert(schema_[i], member, field);
    }
    return values_;
  } catch (const InvalidValue& error) {
    throw explain(error);
  }
}

std::span<const Bytes> RowEncoder::encode(Bytes row, Syntax syntax, Bytes more) {
  const std::span<const Value> values = convert_row(row, syntax, more);
  try {
    return encoder_.encode(values);
  } catch (const InvalidValue& error) {
    throw explain(error);
  }
}

BadRow RowEncoder::explain(const InvalidValue& error) const {
  BadRow bad(error);
  const auto column = schema_.find(error.column());
  if (!column || fields_[*column].member == kAbsent) return bad;
  const Encoding& encoding = schema_[*column].encoding;
  const Kind kind = members_[fields_[*column].member].kind;
  const bool is_number = encoding.kind == Stored::kArray
                             ? kind == Kind::kList
                             : kind == Kind::kNumber || kind == Kind::kLongInteger;
  return bad.can_evolve(kind == Kind::kNull || (encoding.dtype && is_number && !encoding.shape));
}

void RowEncoder::match_keys(std::span<const Member> members) {
  key_order_ = 0;
  for (Field& field : fields_) field.member = kAbsent;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (const auto found = column_positions_.find(members[i].key);
        found != column_positions_.end()) {
      fields_[found->second].member = i;
      fields_[found->second].has_been_seen = true;
    } else if (rules_.named.empty()) {
      rules_.refuse_key(members[i].key);
    }
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const Column& column = schema_[i];
    if (fields_[i].member != kAbsent || column.encoding.kind == Stored::kJson) continue;
    BadRow error("missing key: " + column.name, cat("column ", quote(column.name), " is missing"),
                 column.name);
    throw BadRow(error.can_evolve());
  }
  key_order_ = parser_.key_order();
}

// A cell is text to a column of text, whatever else it spells. A column of numbers that the user
// has chosen also takes "007" and " 7".
Value RowEncoder::convert_cell(const Column& column, const Member& member, Field& field) {
  const Bytes text = member.field->value;
  const Stored kind = column.encoding.kind;
  if (kind == Stored::kInt || kind == Stored::kScalar) {
    if (member.kind != Kind::kText || field.is_inferred) return convert(column, member, field);
    const Bytes word = net::trim(text, " +");
    if (const auto whole = parse_exactly<std::int64_t>(word)) return *whole;
    const auto real = parse_exactly<double>(word);
    if (real && is_float(*column.encoding.dtype)) return *real;
  }
  if (kind == Stored::kJson && field.is_text) {
    field.quoted.clear();
    append_json_string(field.quoted, text);
    return Bytes(field.quoted);
  }
  if (kind == Stored::kJson) return parser_.json(field.member);
  return convert(column, {member.key, Kind::kText, text}, field);
}

Value RowEncoder::convert(const Column& column, const Member& member, Field& field) {
  if (member.kind == Kind::kFile && column.encoding.kind != Stored::kJson) {
    if (column.encoding.dtype) refuse_value(column, "a file");
    return Encoded{member.field->value};
  }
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
      if (field.is_inferred && column.encoding.size < 8 &&
          !holds_number(*column.encoding.dtype, member.value, true))
        break;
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
  const bool must_be_exact = field.is_inferred && is_float(*dtype) && width < 8;
  for (const Value& number : numbers.values) {
    if (!store_number(*dtype, number, out) || (!is_float(*dtype) && is_rounded(number)) ||
        (must_be_exact && !holds_number(*dtype, number, true))) {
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
