#include "ingest/fields.h"

#include "base/endian.h"
#include "base/json_text.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

using Type = RowField::Type;

constexpr std::size_t kHeadBytes = 9;

void append_text(std::string& out, Bytes text) {
  append_json_string(
      out, find_invalid_utf8(text) == Bytes::npos ? std::string(text) : printable(text), false);
}

}  // namespace

char* append_empty_field(Buffer& row, Type type, Bytes name, std::size_t size) {
  const std::size_t at = row.size();
  row.resize(at + kHeadBytes + name.size() + size);
  char* out = row.data() + at;
  out[0] = static_cast<char>(type);
  put<std::uint32_t>(out + 1, name.size());
  put<std::uint32_t>(out + 5, size);
  return out + kHeadBytes + name.copy(out + kHeadBytes, name.size());
}

void append_field(Buffer& row, const RowField& field) {
  field.value.copy(append_empty_field(row, field.type, field.name, field.value.size()),
                   field.value.size());
}

RowField take_field(Bytes& row) {
  const std::size_t name = load<std::uint32_t>(&row[1]), value = load<std::uint32_t>(&row[5]);
  const RowField field{static_cast<Type>(row[0]), row.substr(kHeadBytes, name),
                       row.substr(kHeadBytes + name, value)};
  row.remove_prefix(kHeadBytes + name + value);
  return field;
}

std::string fields_to_json(Bytes row) {
  std::string out = "{";
  while (!row.empty()) {
    const RowField field = take_field(row);
    if (out.size() > 1) out += ", ";
    append_text(out, field.type == Type::kBroken ? "unread" : field.name);
    out += ": ";
    const bool is_file = field.type >= Type::kBytes && field.type <= Type::kPng;
    append_text(
        out, is_file ? cat('(', format_size(field.value.size()), ')') : std::string(field.value));
  }
  return out + '}';
}

std::string place_of(Bytes row, std::uint64_t line) {
  const RowField first = row.empty() ? RowField() : take_field(row);
  if (first.type != Type::kText) return cat(':', line);
  return first.name == kSampleKey ? cat(": sample ", quote(first.value)) : "";
}

}  // namespace mdsio::records
