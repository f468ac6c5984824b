#include "export/json_column.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/json_tokenizer.h"
#include "format/number.h"
#include "store/http/url.h"

namespace mdsio {
namespace {

using Kind = OutColumn::Kind;

// Parquet's readers refuse much deeper or wider types.
constexpr int kMaxDepth = 16;
constexpr std::size_t kMaxFields = 1000;

// The value's own type, without looking at its items.
std::pair<Kind, DType> classify(Bytes json) {
  const auto plain = [](Kind kind) { return std::pair(kind, DType::kInt64); };
  switch (json.front()) {
    case 'n':
      return plain(Kind::kNull);
    case 't':
    case 'f':
      return plain(Kind::kBool);
    case '"':
      return plain(json.find("\\u") == Bytes::npos || unquote_json(json) ? Kind::kText
                                                                         : Kind::kJsonText);
    case '[':
      return plain(Kind::kList);
    case '{':
      return plain(Kind::kStruct);
    default:
      if (json.find_first_of(".eEIN") == Bytes::npos) {
        return plain(parse_exactly<std::int64_t>(json) ? Kind::kNumber : Kind::kJsonText);
      }
      return {parse_exactly<double>(json) ? Kind::kNumber : Kind::kJsonText, DType::kFloat64};
  }
}

// The value for each field of `type`. Nothing unless the object has exactly those keys: a struct
// cannot tell a missing key from a null.
std::optional<std::vector<Bytes>> fields_of(const OutColumn& type,
                                            const std::vector<Bytes>& parts) {
  const auto& fields = type.children;
  if (parts.size() != 2 * fields.size() || fields.empty()) return std::nullopt;
  std::vector<Bytes> values(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const auto key = unquote_json(parts[2 * i]);
    if (!key) return std::nullopt;
    const std::size_t position =
        fields[i].name == *key ? i
                               : std::ranges::find(fields, *key, &OutColumn::name) - fields.begin();
    if (position == fields.size() || !values[position].empty()) return std::nullopt;
    values[position] = parts[2 * i + 1];
  }
  return values;
}

// Adds a field for each key that is a valid, new field name. Other keys make fields_of() fail.
void name_fields(OutColumn& type, const std::vector<Bytes>& parts) {
  for (std::size_t i = 0; i < std::min(parts.size(), 2 * kMaxFields); i += 2) {
    const auto key = unquote_json(parts[i]);
    if (key && key->find('\0') == std::string::npos &&
        std::ranges::count(type.children, *key, &OutColumn::name) == 0) {
      type.children.push_back({.name = *key});
    }
  }
}

bool widen(OutColumn& type, Bytes json, int depth) {
  if (type.kind == Kind::kJsonText) return false;
  const auto [kind, dtype] = classify(json);
  if (kind == Kind::kNull) return false;
  const auto give_up = [&] {
    type = {.name = type.name, .kind = Kind::kJsonText};
    return true;
  };
  bool changed = type.kind == Kind::kNull;
  if (depth == kMaxDepth || (!changed && (type.kind != kind || type.dtype != dtype))) {
    return give_up();
  }
  type.kind = kind;
  type.dtype = dtype;
  if (kind == Kind::kList) {
    if (changed) type.children.push_back({.name = "item"});
    for (const Bytes item : split_json(json)) changed |= widen(type.children[0], item, depth + 1);
  } else if (kind == Kind::kStruct) {
    const auto parts = split_json(json);
    if (changed) name_fields(type, parts);
    const auto values = fields_of(type, parts);
    if (!values) return give_up();
    for (std::size_t i = 0; i < values->size(); ++i) {
      changed |= widen(type.children[i], (*values)[i], depth + 1);
    }
  }
  return changed;
}

}  // namespace

bool widen_for_json(OutColumn& type, Bytes json) { return widen(type, net::trim(json), 0); }

void add_json(OutColumn& column, Bytes json) {
  json = net::trim(json);
  if (json == "null") return column.add_null();
  switch (column.kind) {
    case Kind::kBool:
      return column.add(Bytes(json == "true" ? "\1" : "\0", 1));
    case Kind::kNumber:
      return is_float(column.dtype) ? column.add_number(parse_exactly<double>(json).value())
                                    : column.add_number(parse_exactly<std::int64_t>(json).value());
    case Kind::kText:
      return column.add(unquote_json(json).value());
    case Kind::kList:
      for (const Bytes item : split_json(json)) add_json(column.children[0], item);
      return column.end_row();
    case Kind::kStruct: {
      const auto values = fields_of(column, split_json(json)).value();
      for (std::size_t i = 0; i < values.size(); ++i) add_json(column.children[i], values[i]);
      return column.end_row();
    }
    default:
      return column.add(json);
  }
}

}  // namespace mdsio
