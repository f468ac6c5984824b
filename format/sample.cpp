#include <array>

#include <mdsio/error.h>
#include <mdsio/sample.h>

#include "base/text.h"
#include "format/decode.h"
#include "format/number.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

bool is_number(const Column& column) {
  return column.encoding.kind == Kind::kInt || column.encoding.kind == Kind::kScalar;
}

[[noreturn]] void refuse_type(const Column& column, std::string_view wanted) {
  throw InvalidArgument(cat("column ", quote(column.name), " is ",
                            printable(column.encoding.to_string()),
                            ", and this value cannot be read as ", wanted));
}

}  // namespace

std::pair<const Column*, Bytes> Sample::locate(std::string_view name) const {
  if (schema_ == nullptr) throw InvalidArgument("the sample is empty");
  const auto index = schema_->find(name);
  if (!index) {
    throw InvalidArgument(
        cat("there is no column ", quote(name), "; the columns are ", schema_->describe()));
  }
  std::array<Bytes, 8> few;
  std::vector<Bytes> many(schema_->size() > few.size() ? schema_->size() : 0);
  const std::span<Bytes> columns = many.empty() ? std::span<Bytes>(few) : many;
  split_sample(*schema_, bytes_, columns);
  return {&(*schema_)[*index], columns[*index]};
}

void Sample::read_number(std::string_view name, DType type, char* out) const {
  const auto [column, bytes] = locate(name);
  if (!is_number(*column) ||
      !store_number(type, load_number(*column->encoding.dtype, bytes.data()), out)) {
    refuse_type(*column, name_of(type));
  }
}

Array Sample::read_array(std::string_view name, std::optional<DType> type) const {
  const auto [column, bytes] = locate(name);
  if (column->encoding.kind != Kind::kArray) refuse_type(*column, "an array");
  Array array;
  decode_array(column->encoding, bytes, array);
  if (type && *type != array.dtype) refuse_type(*column, cat("an array of ", name_of(*type)));
  return array;
}

Bytes Sample::read_text(std::string_view name) const {
  const auto [column, bytes] = locate(name);
  if (is_number(*column) || column->encoding.kind == Kind::kArray) refuse_type(*column, "text");
  return bytes;
}

}  // namespace mdsio
