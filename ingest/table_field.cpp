#include "ingest/table_field.h"

#include <algorithm>

#include "format/hash.h"
#include "format/number.h"
#include "ingest/column_rules.h"
#include "writer/arrow/to_text.h"

namespace mdsio::records {
namespace {

using ArrowKind = ArrowType::Kind;

template <class T>
void append_tagged(std::string& out, char tag, T number) {
  (out += tag).append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_number_identity(std::string& out, const Value& number) {
  if (const auto* real = std::get_if<double>(&number.get())) return append_tagged(out, 'f', *real);
  if (const auto* whole = std::get_if<std::uint64_t>(&number.get()))
    return append_tagged(out, '+', *whole);
  const auto whole = std::get<std::int64_t>(number.get());
  append_tagged(out, whole < 0 ? '-' : '+', whole);
}

void append_bytes_identity(std::string& out, char tag, Bytes bytes) {
  constexpr std::size_t kLongestCopied = 1024;
  append_tagged<std::uint64_t>(out, tag, bytes.size());
  out += bytes.size() > kLongestCopied ? Bytes(hash_hex("xxh3_128", bytes)) : bytes;
}

void append_list_identity(std::string& out, const Cell& list) {
  const Cell::Items items = list.items();
  append_tagged(out, '[', items.size);
  const auto numbers = items.numbers();
  for (std::int64_t i = 0; i < items.size; ++i) {
    if (numbers) {
      append_number_identity(
          out, load_number(items.type.dtype, numbers->data() + i * size_of(items.type.dtype)));
    } else {
      append_identity(out, items[i]);
    }
  }
}

}  // namespace

std::vector<TableField> TableField::all_of(const ArrowType& record) {
  std::vector<TableField> fields;
  for (std::size_t place = 0; place < record.children.size(); ++place) {
    const ArrowType& type = record.children[place];
    const auto find = [&](std::string_view name) {
      return static_cast<std::size_t>(std::ranges::find(type.children, name, &ArrowType::name) -
                                      type.children.begin());
    };
    const std::size_t bytes = find("bytes"), path = find("path");
    const bool is_file =
        type.kind == ArrowKind::kStruct && type.children.size() == 2 && bytes + path == 1 &&
        type.children[bytes].kind == ArrowKind::kBinary &&
        std::ranges::count(record.children, type.name + "_path", &ArrowType::name) == 0;
    if (is_file) {
      fields.push_back({type.name, &type.children[bytes], place, bytes});
      fields.push_back({type.name + "_path", &type.children[path], place, path});
    } else if (constexpr Bytes kRange = "__range_index__"; type.name.starts_with(kRange)) {
      fields.push_back({type.name.substr(kRange.size()), &type, place, {}, true});
    } else {
      fields.push_back({type.name, &type, place});
    }
  }
  return fields;
}

std::optional<Cell> TableField::cell(const ArrowType& record, const ArrowArray& batch,
                                     std::int64_t row) const {
  Cell value(record, batch, row);
  if (!value.is_null()) value = value.field(place);
  if (!value.is_null() && inner_place) value = value.field(*inner_place);
  return value.is_null() ? std::nullopt : std::optional(value);
}

bool holds_binary(const ArrowType& type) {
  return type.kind == ArrowKind::kBinary || std::ranges::any_of(type.children, holds_binary);
}

bool holds_numbers(DType type, const Cell& cell, bool exactly) {
  if (cell.is_null()) return true;
  if (cell.type().kind == ArrowKind::kNumber) return holds_number(type, cell.number(), exactly);
  if (!cell.type().is_list()) return true;
  const Cell::Items items = cell.items();
  for (std::int64_t i = 0; i < items.size; ++i) {
    if (!holds_numbers(type, items[i], exactly)) return false;
  }
  return true;
}

void append_identity(std::string& out, const Cell& cell) {
  const ArrowType& type = cell.type();
  if (cell.is_null() || type.kind == ArrowKind::kUnsupported) {
    out += '0';
  } else if (type.kind == ArrowKind::kBool) {
    out += cell.boolean() ? 'T' : 'F';
  } else if (type.kind == ArrowKind::kNumber) {
    append_number_identity(out, cell.number());
  } else if (type.kind == ArrowKind::kText || type.kind == ArrowKind::kJsonText ||
             type.kind == ArrowKind::kBinary) {
    append_bytes_identity(out, type.kind == ArrowKind::kBinary ? 'b' : 't', cell.bytes());
  } else if (type.is_list() || type.kind == ArrowKind::kMap) {
    append_list_identity(out, cell);
  } else if (type.kind == ArrowKind::kStruct) {
    for (std::size_t i = 0; i < type.children.size(); ++i) {
      append_bytes_identity(out, '{', type.children[i].name);
      append_identity(out, cell.field(i));
    }
    out += '}';
  } else if (type.kind == ArrowKind::kDecimal) {
    append_decimal(out += 'd', cell);
    out += ';';
  } else {
    append_tagged(out, 's', type.scale);
    append_number_identity(out, cell.number());
  }
}

}  // namespace mdsio::records
