#include "format/decode.h"

#include <algorithm>
#include <charconv>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/json_text.h"
#include "base/text.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

// Takes the next `size` bytes.
Bytes take(Bytes& bytes, std::uint64_t size, std::string_view what) {
  if (size > bytes.size()) throw CorruptData(cat("the bytes end within ", what));
  const Bytes taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

std::uint32_t take_u32(Bytes& bytes, std::string_view what) {
  return load<std::uint32_t>(take(bytes, 4, what).data());
}

Bytes without_sign(Bytes text) {
  return text.starts_with('-') || text.starts_with('+') ? text.substr(1) : text;
}

bool is_integer_text(Bytes text) {
  text = without_sign(text);
  return !text.empty() && text.find_first_not_of("0123456789") == Bytes::npos;
}

bool is_float_text(Bytes text) {
  text = without_sign(text);
  if (text.empty() || text.front() == '-' || text.back() == ')') return false;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error != std::errc::invalid_argument && end == text.end();
}

// Python's Decimal also has "sNaN", and digits after a NaN.
bool is_decimal_text(Bytes text) {
  Bytes rest = without_sign(text);
  if (rest.starts_with('s')) rest.remove_prefix(1);
  return is_float_text(text) ||
         (rest.starts_with("NaN") && rest.find_first_not_of("0123456789", 3) == Bytes::npos);
}

void check_pil(Bytes bytes) {
  take(bytes, 8, "the image's size");
  take(bytes, take_u32(bytes, "the image's header"), "the image's mode");
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw CorruptData(otherwise);
}

}  // namespace

void split_sample(const Schema& schema, Bytes sample, std::span<Bytes> columns) {
  const char* length = take(sample, schema.head_size(), "the sample's lengths").data();
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const auto fixed = schema[i].encoding.size;
    const std::uint32_t size = fixed ? *fixed : load<std::uint32_t>(length);
    if (!fixed) length += 4;
    if (size > sample.size()) {
      throw CorruptData(cat("column ", quote(schema[i].name), " claims ", size,
                            " bytes, but the sample has ", sample.size(), " left"));
    }
    columns[i] = {sample.data(), size};
    sample.remove_prefix(size);
  }
  if (!sample.empty()) throw CorruptData(cat(sample.size(), " bytes follow the last column"));
}

std::optional<std::uint64_t> array_bytes(DType type, std::span<const std::uint64_t> shape) {
  auto bytes = static_cast<std::int64_t>(size_of(type));
  bool empty = false;
  for (const std::uint64_t size : shape) {
    empty |= size == 0;
    if (size != 0 && __builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return empty ? 0 : bytes;
}

void decode_array(const Encoding& encoding, Bytes bytes, Array& array) {
  constexpr std::string_view kHeader = "the array's header";
  if (encoding.dtype) {
    array.dtype = *encoding.dtype;
  } else {
    array.dtype = load<DType>(take(bytes, 1, kHeader).data());
    if (name_of(array.dtype).empty()) {
      throw CorruptData(cat("unknown dtype byte ", static_cast<unsigned>(array.dtype)));
    }
  }
  if (encoding.shape) {
    array.shape = *encoding.shape;
  } else {
    const auto layout = load<std::uint8_t>(take(bytes, 1, kHeader).data());
    const std::size_t width = std::size_t{1} << (layout & 3);
    array.shape.assign(layout >> 2, 0);
    for (std::uint64_t& size : array.shape) {
      std::memcpy(&size, take(bytes, width, kHeader).data(), width);
    }
  }
  if (array_bytes(array.dtype, array.shape) != bytes.size()) {
    throw CorruptData(cat("the array's shape does not match its ", bytes.size(), " bytes"));
  }
  array.data = bytes;
}

std::vector<Bytes> decode_list(const Encoding& encoding, Bytes bytes) {
  constexpr std::string_view kHeader = "the list's header";
  if (encoding.kind != Kind::kJpegArray) take(bytes, 4, kHeader);
  Bytes sizes = take(bytes, std::uint64_t{4} * take_u32(bytes, kHeader), kHeader);
  std::vector<Bytes> items;
  while (!sizes.empty()) items.push_back(take(bytes, take_u32(sizes, kHeader), "a list item"));
  require(bytes.empty(), "bytes follow the list's last item");
  return items;
}

void check_encoded(const Encoding& encoding, Bytes bytes) {
  if (encoding.size) {
    if (bytes.size() != *encoding.size) throw CorruptData(cat("it must have ", *encoding.size));
    return;
  }
  switch (encoding.kind) {
    case Kind::kStr:
      if (const std::size_t at = find_invalid_utf8(bytes); at != Bytes::npos) {
        throw CorruptData(cat("byte ", at, " is not UTF-8"));
      }
      break;
    case Kind::kStrInt:
      require(is_integer_text(bytes), "it is not an integer");
      break;
    case Kind::kStrFloat:
      require(is_float_text(bytes), "it is not a number");
      break;
    case Kind::kStrDecimal:
      require(is_decimal_text(bytes), "it is not a decimal number");
      break;
    case Kind::kJson:
      if (const auto error = find_json_error(bytes)) {
        throw CorruptData(cat("it is not JSON: ", error->cause, " at byte ", error->offset));
      }
      break;
    case Kind::kArray: {
      Array array;
      decode_array(encoding, bytes, array);
      break;
    }
    case Kind::kPil:
      check_pil(bytes);
      break;
    case Kind::kPilList:
      std::ranges::for_each(decode_list(encoding, bytes), check_pil);
      break;
    case Kind::kJpegList:
    case Kind::kPngList:
    case Kind::kJpegArray:
      decode_list(encoding, bytes);
      break;
    default:
      break;
  }
}

void check_sample(const Schema& schema, Bytes sample) {
  std::vector<Bytes> columns(schema.size());
  split_sample(schema, sample, columns);
  for (std::size_t i = 0; i < schema.size(); ++i) {
    try {
      check_encoded(schema[i].encoding, columns[i]);
    } catch (const CorruptData& error) {
      throw CorruptData(cat("column ", quote(schema[i].name), ": ", error.what()));
    }
  }
}

}  // namespace mdsio
