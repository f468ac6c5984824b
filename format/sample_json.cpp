#include "format/sample_json.h"

#include <openssl/evp.h>

#include <algorithm>
#include <charconv>

#include <mdsio/error.h>

#include "base/json_text.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/number.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

void append_base64(std::string& out, Bytes bytes) {
  constexpr std::size_t kChunk = 3 << 20;
  out += '"';
  for (std::size_t at = 0; at < bytes.size(); at += kChunk) {
    const Bytes chunk = bytes.substr(at, kChunk);
    const std::size_t begin = out.size();
    out.resize(begin + (chunk.size() + 2) / 3 * 4);
    EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&out[begin]),
                    reinterpret_cast<const unsigned char*>(chunk.data()),
                    static_cast<int>(chunk.size()));
  }
  out += '"';
}

void append_nested(std::string& out, DType type, std::span<const std::uint64_t> shape,
                   const char*& values) {
  if (shape.empty()) {
    append_number(out, load_number(type, values));
    values += size_of(type);
    return;
  }
  out += '[';
  for (std::uint64_t i = 0; i < shape.front(); ++i) {
    if (i != 0) out += ", ";
    append_nested(out, type, shape.subspan(1), values);
  }
  out += ']';
}

void append_array(std::string& out, const Encoding& encoding, Bytes bytes) {
  Array array;
  decode_array(encoding, bytes, array);
  if (has_too_many_empty_rows(array)) {
    throw CorruptData("an empty array of more than a million rows cannot be written as JSON");
  }
  const char* values = array.data.data();
  append_nested(out, array.dtype, array.shape, values);
}

}  // namespace

void append_value_json(std::string& out, const Encoding& encoding, Bytes bytes) {
  check_encoded(encoding, bytes);
  switch (encoding.kind) {
    case Kind::kInt:
    case Kind::kScalar:
      return append_number(out, load_number(*encoding.dtype, bytes.data()));
    case Kind::kStr:
    case Kind::kStrDecimal:
      return append_json_string(out, bytes, false);
    case Kind::kStrInt:
      if (bytes.starts_with('-')) out += '-';
      out += bytes.substr(std::min(bytes.find_first_not_of("+-0"), bytes.size() - 1));
      return;
    case Kind::kStrFloat: {
      double number = 0;
      const char* begin = bytes.begin() + (bytes.starts_with('+') ? 1 : 0);
      const bool fits = std::from_chars(begin, bytes.end(), number).ec == std::errc();
      return fits ? append_json_float(out, number) : append_json_string(out, bytes);
    }
    case Kind::kJson:
      // A line break can only be white space here.
      for (const char c : bytes) out += c == '\n' || c == '\r' ? ' ' : c;
      return;
    case Kind::kArray:
      return append_array(out, encoding, bytes);
    default:
      return append_base64(out, bytes);
  }
}

bool has_too_many_empty_rows(const Array& array) {
  const auto zero = std::ranges::find(array.shape, 0);
  return zero != array.shape.end() &&
         array_bytes(DType::kUInt8, {array.shape.begin(), zero}) > 1U << 20;
}

void append_sample_json(std::string& out, const Schema& schema, Bytes sample,
                        std::span<const SelectedColumn> columns) {
  std::vector<Bytes> values(schema.size());
  split_sample(schema, sample, values);
  const std::size_t start = out.size();
  out += '{';
  for (std::size_t i = 0; i < (columns.empty() ? schema.size() : columns.size()); ++i) {
    const SelectedColumn selected = columns.empty() ? SelectedColumn{&schema[i], i} : columns[i];
    if (i != 0) out += ", ";
    append_json_string(out, selected.column->name, false);
    out += selected.position ? ": " : ": null";
    if (!selected.position) continue;
    const std::size_t column = *selected.position;
    try {
      append_value_json(out, schema[column].encoding, values[column]);
    } catch (const CorruptData& error) {
      out.resize(start);
      throw CorruptData(cat("column ", quote(schema[column].name), ": ", error.what()));
    }
  }
  out += "}\n";
}

}  // namespace mdsio
