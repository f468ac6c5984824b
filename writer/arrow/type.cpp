#include "writer/arrow/type.h"

#include <algorithm>
#include <charconv>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/json_tokenizer.h"
#include "base/text.h"

namespace mdsio {
namespace {

using Kind = ArrowType::Kind;
using Layout = ArrowType::Layout;

constexpr int kMaxDepth = 64;

struct Format {
  std::string_view text;  // Parameters follow where it ends in a colon.
  Kind kind;
  std::string_view what;
  DType dtype = DType::kInt32;
  Layout layout = Layout::kOffsets;
  int scale = 0;
};

constexpr Format timed(std::string_view text, Kind kind, std::string_view what, int scale) {
  const bool narrow = kind == Kind::kTime && scale <= 3;
  return {text, kind, what, narrow ? DType::kInt32 : DType::kInt64, Layout::kOffsets, scale};
}

constexpr Format kFormats[] = {
    {"n", Kind::kNull, "null"},
    {"b", Kind::kBool, "a boolean"},
    {"c", Kind::kNumber, "int8", DType::kInt8},
    {"C", Kind::kNumber, "uint8", DType::kUInt8},
    {"s", Kind::kNumber, "int16", DType::kInt16},
    {"S", Kind::kNumber, "uint16", DType::kUInt16},
    {"i", Kind::kNumber, "int32", DType::kInt32},
    {"I", Kind::kNumber, "uint32", DType::kUInt32},
    {"l", Kind::kNumber, "int64", DType::kInt64},
    {"L", Kind::kNumber, "uint64", DType::kUInt64},
    {"e", Kind::kNumber, "float16", DType::kFloat16},
    {"f", Kind::kNumber, "float32", DType::kFloat32},
    {"g", Kind::kNumber, "float64", DType::kFloat64},
    {"u", Kind::kText, "text"},
    {"U", Kind::kText, "text", DType::kInt64},
    {"vu", Kind::kText, "text", DType::kInt32, Layout::kViews},
    {"z", Kind::kBinary, "binary"},
    {"Z", Kind::kBinary, "binary", DType::kInt64},
    {"vz", Kind::kBinary, "binary", DType::kInt32, Layout::kViews},
    {"w:", Kind::kBinary, "binary", DType::kInt32, Layout::kFixed},
    {"d:", Kind::kDecimal, "a decimal"},
    {"tdD", Kind::kDate, "a date"},
    timed("tdm", Kind::kDate, "a date", 3),
    timed("tts", Kind::kTime, "a time", 0),
    timed("ttm", Kind::kTime, "a time", 3),
    timed("ttu", Kind::kTime, "a time", 6),
    timed("ttn", Kind::kTime, "a time", 9),
    timed("tss:", Kind::kTimestamp, "a timestamp", 0),
    timed("tsm:", Kind::kTimestamp, "a timestamp", 3),
    timed("tsu:", Kind::kTimestamp, "a timestamp", 6),
    timed("tsn:", Kind::kTimestamp, "a timestamp", 9),
    timed("tDs", Kind::kDuration, "a duration", 0),
    timed("tDm", Kind::kDuration, "a duration", 3),
    timed("tDu", Kind::kDuration, "a duration", 6),
    timed("tDn", Kind::kDuration, "a duration", 9),
    {"tiM", Kind::kUnsupported, "a calendar interval"},
    {"tiD", Kind::kUnsupported, "a calendar interval"},
    {"tin", Kind::kUnsupported, "a calendar interval"},
    {"+l", Kind::kList, "a list"},
    {"+L", Kind::kList, "a list", DType::kInt64},
    {"+vl", Kind::kList, "a list", DType::kInt32, Layout::kViews},
    {"+vL", Kind::kList, "a list", DType::kInt64, Layout::kViews},
    {"+w:", Kind::kList, "a list", DType::kInt32, Layout::kFixed},
    {"+s", Kind::kStruct, "a struct"},
    {"+m", Kind::kMap, "a map"},
    {"+r", Kind::kRunEnd, "runs"},
    {"+ud:", Kind::kDenseUnion, "a union"},
    {"+us:", Kind::kSparseUnion, "a union"},
};

void require(bool holds, const ArrowType& type) {
  if (!holds) throw InvalidArgument(cat("the Arrow type of ", quote(type.name), " is malformed"));
}

// "2, 3" gives 2 and 3. Nothing for any other text.
std::optional<std::vector<int>> parse_integers(std::string_view text) {
  std::vector<int> numbers;
  for (std::size_t at = 0; (at = text.find_first_not_of(", \t\r\n", at)) != text.npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.end(), numbers.emplace_back());
    if (error != std::errc()) return std::nullopt;
    at = end - text.begin();
  }
  return numbers;
}

// The list of integers under the quoted `key` of an extension's JSON, or at its start if `key` is
// empty.
std::optional<std::vector<int>> list_after(std::string_view json, std::string_view key) {
  JsonTokenizer tokens(json);
  while (!key.empty() && (tokens.next_string() != key || tokens.next() != ":")) {
    if (tokens.offset() == json.size()) return std::nullopt;
  }
  const std::string_view list = tokens.next_value();
  if (!list.starts_with('[') || !list.ends_with(']')) return std::nullopt;
  return parse_integers(list.substr(1, list.size() - 2));
}

std::string_view find_metadata(const char* metadata, std::string_view key) {
  if (metadata == nullptr) return {};
  const auto number = [&] { return load<std::int32_t>(std::exchange(metadata, metadata + 4)); };
  const auto text = [&] {
    const std::size_t size = std::max(number(), 0);
    return std::string_view(std::exchange(metadata, metadata + size), size);
  };
  for (std::int32_t pairs = number(); pairs > 0; --pairs) {
    const bool found = text() == key;
    if (const std::string_view value = text(); found) return value;
  }
  return {};
}

void set_unsupported(ArrowType& type, std::string what) {
  type.kind = Kind::kUnsupported;
  type.what = std::move(what);
}

void set_shape(ArrowType& type, const std::optional<std::vector<int>>& shape) {
  if (type.kind != Kind::kList || !shape ||
      std::ranges::any_of(*shape, [](int n) { return n < 0; })) {
    return set_unsupported(type, "a tensor whose shape cannot be read");
  }
  type.shape.assign(shape->begin(), shape->end());
}

// An unknown extension type is treated as its storage type.
void apply_extension(ArrowType& type, const char* metadata) {
  const std::string_view name = find_metadata(metadata, "ARROW:extension:name");
  const std::string_view details = find_metadata(metadata, "ARROW:extension:metadata");
  if (name == "arrow.json" && type.kind == Kind::kText) {
    type.kind = Kind::kJsonText;
  } else if (name == "arrow.fixed_shape_tensor") {
    set_shape(type, list_after(details, "\"shape\""));
  } else if (name.starts_with("ray.data.arrow_tensor")) {
    set_shape(type, list_after(details, ""));
  } else if (name.ends_with("variable_shape_tensor") || name.ends_with("variable_shaped_tensor")) {
    require(type.kind == Kind::kStruct && type.children.size() == 2, type);
    for (const ArrowType& child : type.children) require(child.kind == Kind::kList, type);
    type.kind = Kind::kShapedTensor;
    type.what = "a tensor";
  } else if (name == "ray.data.arrow_pickled_object") {
    set_unsupported(type, "a pickled Python object");
  }
  const auto order = list_after(details, "\"permutation\"");
  if (order && name.ends_with("_tensor") && !std::ranges::is_sorted(*order)) {
    set_unsupported(type, "a tensor that is not in row-major order");
  }
}

void apply_parameters(ArrowType& type, std::string_view text) {
  if (type.kind == Kind::kTimestamp) {
    type.zoned = !text.empty();
    return;
  }
  const auto numbers = parse_integers(text);
  require(numbers.has_value(), type);
  if (type.kind == Kind::kDecimal) {
    require(numbers->size() == 2 || numbers->size() == 3, type);
    type.scale = (*numbers)[1];
    type.width = numbers->size() == 3 ? numbers->back() / 8 : 16;
    require(type.width > 0 && type.width <= 32 && type.width % 4 == 0, type);
  } else if (type.layout == Layout::kFixed) {
    require(numbers->size() == 1 && numbers->front() >= 0, type);
    type.width = numbers->front();
  } else {
    require(numbers->size() == type.children.size(), type);
    type.codes = *numbers;
  }
}

void check_children(const ArrowType& type) {
  const auto& children = type.children;
  if (type.kind == Kind::kList || type.kind == Kind::kMap) require(children.size() == 1, type);
  if (type.kind == Kind::kMap) {
    require(children[0].kind == Kind::kStruct && children[0].children.size() == 2, type);
  }
  if (type.kind == Kind::kRunEnd) require(children.size() == 2 && children[0].is_integer(), type);
}

ArrowType parse_at(const ArrowSchema& schema, int depth) {
  ArrowType type{.name = schema.name != nullptr ? schema.name : ""};
  require(schema.format != nullptr, type);
  const std::string_view text = schema.format;
  const auto* format = std::ranges::find_if(kFormats, [&](const Format& known) {
    return known.text.ends_with(':') ? text.starts_with(known.text) : text == known.text;
  });
  if (format == std::end(kFormats) || depth == kMaxDepth) {
    type.what =
        depth == kMaxDepth ? "types nested more than 64 deep" : cat("the type ", quote(text));
    return type;
  }
  type.what = format->what;
  type.kind = format->kind;
  type.layout = format->layout;
  type.dtype = format->dtype;
  type.scale = format->scale;
  for (std::int64_t i = 0; i < schema.n_children; ++i) {
    type.children.push_back(parse_at(*schema.children[i], depth + 1));
  }
  if (format->text.ends_with(':')) apply_parameters(type, text.substr(format->text.size()));
  check_children(type);
  if (schema.dictionary != nullptr) {
    require(type.is_integer(), type);
    type.kind = Kind::kDictionary;
    type.children = {parse_at(*schema.dictionary, depth + 1)};
  }
  apply_extension(type, schema.metadata);
  return type;
}

}  // namespace

ArrowType ArrowType::parse(const ArrowSchema& schema) {
  if (schema.release == nullptr) throw InvalidArgument("the Arrow schema was already released");
  return parse_at(schema, 0);
}

const ArrowType& ArrowType::values() const {
  return kind == Kind::kDictionary || kind == Kind::kRunEnd ? children.back().values() : *this;
}

void check_record_type(const ArrowType& type) {
  if (type.kind == Kind::kStruct) return;
  throw InvalidArgument(
      cat("the Arrow data must have named columns, but each of its rows is ", type.values().what));
}

ArrowType parse_record_type(const ArrowSchema& schema) {
  ArrowType record = ArrowType::parse(schema);
  check_record_type(record);
  return record;
}

}  // namespace mdsio
