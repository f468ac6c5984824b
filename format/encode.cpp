#include "format/encode.h"

#include <algorithm>

#include <mdsio/error.h>
#include <mdsio/shard.h>

#include "base/endian.h"
#include "base/json_text.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/image_file.h"
#include "format/number.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

// A value's bytes: a head made here, then a body that is usually borrowed.
struct Parts {
  Bytes head;
  Bytes body;
};

std::string describe_shape(std::span<const std::uint64_t> shape) {
  std::string text;
  for (const std::uint64_t size : shape) text += cat(text.empty() ? "" : ", ", size);
  return cat('(', text, shape.size() == 1 ? ",)" : ")");
}

struct Describe {
  std::string operator()(std::monostate /*null*/) const { return "null"; }
  std::string operator()(std::int64_t number) const { return cat(number); }
  std::string operator()(std::uint64_t number) const { return cat(number); }
  std::string operator()(double number) const { return python_float(number); }
  std::string operator()(Bytes text) const { return "the text " + quote(text, 60); }
  std::string operator()(Encoded bytes) const { return cat(bytes.data.size(), " bytes"); }
  std::string operator()(const ArrayView& array) const {
    const std::uint64_t length = array.data.size() / size_of(array.dtype);
    return cat("an array of ", name_of(array.dtype), " with shape ",
               describe_shape(array.shape.empty() ? std::span(&length, 1) : array.shape));
  }
};

[[noreturn]] void refuse(const Column& column, const Value& value, std::string_view why = {}) {
  refuse_value(column, cat(describe_value(value), why.empty() ? "" : ": ", why));
}

Parts checked(const Column& column, const Value& value, Bytes bytes) {
  try {
    check_encoded(column.encoding, bytes);
    check_image_files(column.encoding, bytes);
  } catch (const CorruptData& error) {
    refuse(column, value, error.what());
  }
  return {.body = bytes};
}

void append_shape(std::string& out, std::span<const std::uint64_t> shape) {
  const std::uint64_t largest = shape.empty() ? 0 : std::ranges::max(shape);
  const unsigned width = largest < 1U << 8    ? 0
                         : largest < 1U << 16 ? 1
                         : largest >> 32 == 0 ? 2
                                              : 3;
  out += static_cast<char>(shape.size() << 2 | width);
  for (const std::uint64_t& size : shape) {
    out.append(reinterpret_cast<const char*>(&size), std::size_t{1} << width);
  }
}

Parts encode_array(const Column& column, const ArrayView& array, std::string& head) {
  const Encoding& encoding = column.encoding;
  const std::uint64_t length = array.data.size() / size_of(array.dtype);
  const auto shape = array.shape.empty() ? std::span(&length, 1) : array.shape;
  if (array_bytes(array.dtype, shape) != array.data.size()) {
    refuse(column, array, cat("its data has ", array.data.size(), " bytes"));
  }
  if (shape.size() > 63) refuse(column, array, "the format allows 63 dimensions");
  if ((encoding.dtype && *encoding.dtype != array.dtype) ||
      (encoding.shape && !std::ranges::equal(*encoding.shape, shape))) {
    refuse(column, array);
  }
  head.clear();
  append_array_head(head, encoding, array.dtype, shape);
  return {head, array.data};
}

// Writes a number or null as text, for a column that stores text.
Parts to_text(const Column& column, const Value& value, std::string& text) {
  const Kind kind = column.encoding.kind;
  const bool null = std::holds_alternative<std::monostate>(value.get());
  if (null && kind != Kind::kJson) refuse(column, value);
  char bytes[8];
  if (kind == Kind::kStrFloat || kind == Kind::kStrInt) {
    const DType type = kind == Kind::kStrFloat ? DType::kFloat64 : DType::kInt64;
    const bool converted = store_number(type, value, bytes);
    if (!converted && (kind == Kind::kStrFloat || std::holds_alternative<double>(value.get()))) {
      refuse(column, value);
    }
    text = describe_value(converted ? load_number(type, bytes) : value);
  } else if (const auto* number = std::get_if<double>(&value.get())) {
    text.clear();
    append_json_float(text, *number);
  } else {
    text = describe_value(value);
  }
  return {.body = text};
}

Parts encode_value(const Column& column, const Value& value, std::string& scratch) {
  const Encoding& encoding = column.encoding;
  if (const auto* encoded = std::get_if<Encoded>(&value.get())) {
    return checked(column, value, encoded->data);
  }
  const auto* text = std::get_if<Bytes>(&value.get());
  const auto* array = std::get_if<ArrayView>(&value.get());
  switch (encoding.kind) {
    case Kind::kInt:
    case Kind::kScalar:
      if (!store_number(*encoding.dtype, value, scratch.data())) break;
      return {.body = {scratch.data(), *encoding.size}};
    case Kind::kBytes:
      if (array != nullptr && array->dtype == DType::kUInt8 && array->shape.size() <= 1) {
        return {.body = array->data};
      }
      [[fallthrough]];
    case Kind::kStr:
      if (text == nullptr) break;
      return checked(column, value, *text);
    case Kind::kStrInt:
    case Kind::kStrFloat:
    case Kind::kStrDecimal:
    case Kind::kJson:
      if (array != nullptr) break;
      return text != nullptr ? checked(column, value, *text) : to_text(column, value, scratch);
    case Kind::kArray:
      if (array == nullptr) break;
      return encode_array(column, *array, scratch);
    default:
      break;
  }
  refuse(column, value);
}

}  // namespace

void append_array_head(std::string& out, const Encoding& encoding, DType dtype,
                       std::span<const std::uint64_t> shape) {
  if (!encoding.dtype) out += static_cast<char>(dtype);
  if (!encoding.shape) append_shape(out, shape);
}

std::string describe_value(const Value& value) { return std::visit(Describe(), value.get()); }

void refuse_value(const Column& column, std::string_view what) {
  throw InvalidValue(cat("column ", quote(column.name), " is ",
                         printable(column.encoding.to_string()), ", but the value is ", what),
                     column.name);
}

SampleEncoder::SampleEncoder(Schema schema)
    : schema_(std::move(schema)),
      head_(schema_.head_size(), '\0'),
      scratch_(schema_.size(), std::string(8, '\0')),
      parts_(1 + 2 * schema_.size()) {}

std::span<const Bytes> SampleEncoder::encode(std::span<const Value> values) {
  if (values.size() != schema_.size()) {
    throw InvalidArgument(cat("a sample needs one value for each of the columns ",
                              schema_.describe(), ", but has ", values.size()));
  }
  std::size_t count = 0;
  parts_[count++] = head_;
  char* length = head_.data();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto [head, body] = encode_value(schema_[i], values[i], scratch_[i]);
    if (!schema_[i].encoding.size) {
      const std::uint64_t size = head.size() + body.size();
      if (size > kMaxShardBytes) refuse_value(schema_[i], "larger than the limit of 4 GiB");
      put(length, static_cast<std::uint32_t>(size));
      length += 4;
    }
    if (!head.empty()) parts_[count++] = head;
    parts_[count++] = body;
  }
  return {parts_.data(), count};
}

}  // namespace mdsio
