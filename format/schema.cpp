#include <algorithm>

#include <mdsio/error.h>
#include <mdsio/schema.h>
#include <mdsio/shard.h>

#include "base/text.h"
#include "format/number.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

constexpr std::pair<std::string_view, DType> kDTypes[] = {
    {"uint8", DType::kUInt8},     {"uint16", DType::kUInt16},  {"uint32", DType::kUInt32},
    {"uint64", DType::kUInt64},   {"int8", DType::kInt8},      {"int16", DType::kInt16},
    {"int32", DType::kInt32},     {"int64", DType::kInt64},    {"float16", DType::kFloat16},
    {"float32", DType::kFloat32}, {"float64", DType::kFloat64}};

constexpr std::pair<std::string_view, Kind> kVariableKinds[] = {
    {"bytes", Kind::kBytes},
    {"str", Kind::kStr},
    {"str_int", Kind::kStrInt},
    {"str_float", Kind::kStrFloat},
    {"str_decimal", Kind::kStrDecimal},
    {"json", Kind::kJson},
    {"ndarray", Kind::kArray},
    {"pil", Kind::kPil},
    {"jpeg", Kind::kJpeg},
    {"png", Kind::kPng},
    {"list[pil]", Kind::kPilList},
    {"list[jpeg]", Kind::kJpegList},
    {"list[png]", Kind::kPngList},
    {"jpeg_array", Kind::kJpegArray},
    {"jpegarray", Kind::kJpegArray},
    {"pkl", Kind::kPickle},
};

constexpr std::string_view kCustomPrefix = "custom(";

[[noreturn]] void refuse_encoding(std::string_view name) {
  std::string known = "int";
  for (const auto& entry : kDTypes) known += cat(", ", entry.first);
  for (const auto& entry : kVariableKinds) known += cat(", ", entry.first);
  throw InvalidArgument(
      cat("unknown encoding ", quote(name), "; the encodings are ", known,
          ", ndarray:DTYPE and ndarray:DTYPE:D1,D2, or custom(NAME) for your own"));
}

Encoding make_custom(std::string_view name, std::optional<std::uint64_t> size) {
  if (name.empty() || find_invalid_utf8(name) != std::string::npos) {
    throw InvalidArgument(cat("an encoding cannot have the name ", quote(name)));
  }
  if (size == 0U || size > kMaxShardBytes) {
    throw InvalidArgument(
        cat("the values of the encoding ", quote(name), " cannot have ", *size, " bytes"));
  }
  Encoding encoding{.name = std::string(name), .kind = Kind::kCustom};
  if (size) encoding.size = static_cast<std::uint32_t>(*size);
  return encoding;
}

Encoding parse_custom(std::string_view text) {
  const std::size_t end = text.rfind(')');
  if (end == std::string_view::npos) refuse_encoding(text);
  const std::string_view rest = text.substr(end + 1);
  const auto size =
      rest.starts_with(':') ? parse_exactly<std::uint64_t>(rest.substr(1)) : std::nullopt;
  if (!rest.empty() && !size) refuse_encoding(text);
  return make_custom(text.substr(kCustomPrefix.size(), end - kCustomPrefix.size()), size);
}

void parse_shape(std::string_view text, Encoding& encoding) {
  std::uint64_t size = size_of(*encoding.dtype);
  Shape& shape = encoding.shape.emplace();
  for (bool more = true; more;) {
    const std::size_t comma = text.find(',');
    std::string_view digits = text.substr(0, comma);
    while (digits.starts_with(' ')) digits.remove_prefix(1);
    while (digits.ends_with(' ')) digits.remove_suffix(1);
    const std::uint64_t length = parse_exactly<std::uint64_t>(digits).value_or(0);
    if (length == 0 || shape.size() == 63) {
      throw InvalidArgument(cat("the shape in the encoding ", quote(encoding.name),
                                " must be 1 to 63 sizes of at least 1, with commas between"));
    }
    if (length > kMaxShardBytes / size) {
      throw InvalidArgument(
          cat("a value of the encoding ", quote(encoding.name), " would pass the limit of 4 GiB"));
    }
    size *= length;
    shape.push_back(length);
    more = comma != std::string_view::npos;
    if (more) text.remove_prefix(comma + 1);
  }
  encoding.size = size;
}

std::vector<Column> parse_columns(const Columns& columns) {
  std::vector<Column> parsed;
  for (const auto& [name, encoding] : columns) {
    try {
      if (find_invalid_utf8(name) != std::string::npos) {
        throw InvalidArgument("its name is not UTF-8");
      }
      parsed.push_back({name, Encoding::parse(encoding)});
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat("column ", quote(name), ": ", error.what()));
    }
  }
  return parsed;
}

}  // namespace

std::string_view name_of(DType type) {
  for (const auto& [name, known] : kDTypes) {
    if (known == type) return name;
  }
  return {};
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const auto& [known, type] : kDTypes) {
    if (known == name) return type;
  }
  return std::nullopt;
}

Encoding Encoding::parse(std::string_view name) {
  for (const auto& [known, kind] : kVariableKinds) {
    if (known == name) return {.name = std::string(name), .kind = kind};
  }
  if (name.starts_with(kCustomPrefix)) return parse_custom(name);
  Encoding encoding{.name = std::string(name)};
  if (const auto type = name == "int" ? DType::kInt64 : parse_dtype(name)) {
    encoding.kind = name == "int" ? Kind::kInt : Kind::kScalar;
    encoding.dtype = type;
    encoding.size = size_of(*type);
    return encoding;
  }
  constexpr std::string_view kArray = "ndarray:";
  if (!name.starts_with(kArray)) refuse_encoding(name);
  encoding.kind = Kind::kArray;
  const std::string_view rest = name.substr(kArray.size());
  if (rest.empty()) return encoding;
  const std::size_t colon = rest.find(':');
  encoding.dtype = parse_dtype(rest.substr(0, colon));
  if (!encoding.dtype) refuse_encoding(name);
  if (colon != std::string_view::npos) parse_shape(rest.substr(colon + 1), encoding);
  return encoding;
}

Encoding Encoding::from_index(std::string_view name, std::optional<std::uint64_t> size) {
  try {
    Encoding known = parse(name);
    if (known.kind != Kind::kCustom && known.size == size) return known;
  } catch (const InvalidArgument&) {  // Ignored: its writer knew the name.
  }
  return make_custom(name, size);
}

std::string Encoding::to_string() const {
  if (kind != Kind::kCustom) return name;
  return cat(kCustomPrefix, name, ')', size ? cat(':', *size) : "");
}

Schema::Schema(const Columns& columns) : Schema(parse_columns(columns)) {}

Schema::Schema(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) head_size_ += column.encoding.size ? 0 : 4;
}

std::optional<std::size_t> Schema::find(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  if (found == columns_.end()) return std::nullopt;
  return found - columns_.begin();
}

Columns Schema::to_columns() const {
  Columns columns;
  for (const Column& column : columns_) columns[column.name] = column.encoding.to_string();
  return columns;
}

std::string Schema::describe() const {
  std::string text;
  for (const Column& column : columns_) {
    text += cat(text.empty() ? "" : ", ", printable(column.name), '=',
                printable(column.encoding.to_string()));
  }
  return text;
}

std::string Schema::describe_difference(const Schema& other) const {
  std::string text;
  const auto say = [&](const Column& column, const std::string& what) {
    text += cat(text.empty() ? "" : "; ", quote(column.name), what);
  };
  const auto show = [](const Encoding& encoding) { return printable(encoding.to_string()); };
  for (const Column& column : other) {
    const auto mine = find(column.name);
    if (!mine) {
      say(column, cat(" (", show(column.encoding), ") is new"));
    } else if (const Encoding& old = columns_[*mine].encoding; old != column.encoding) {
      say(column, cat(" is ", show(column.encoding), ", not ", show(old)));
    }
  }
  for (const Column& column : columns_) {
    if (!other.find(column.name)) say(column, cat(" (", show(column.encoding), ") is missing"));
  }
  return text.empty() && *this != other ? "the columns are in another order" : text;
}

}  // namespace mdsio
