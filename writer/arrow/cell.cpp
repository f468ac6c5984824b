#include "writer/arrow/cell.h"

#include <algorithm>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/number.h"

namespace mdsio {
namespace {

using Kind = ArrowType::Kind;
using Layout = ArrowType::Layout;

std::int64_t buffers_needed(const ArrowType& type) {
  switch (type.kind) {
    case Kind::kNull:
    case Kind::kRunEnd:
      return 0;
    case Kind::kStruct:
    case Kind::kShapedTensor:
    case Kind::kSparseUnion:
      return 1;
    case Kind::kText:
    case Kind::kJsonText:
    case Kind::kBinary:
      return type.layout == Layout::kFixed ? 2 : 3;
    case Kind::kList:
      return type.layout == Layout::kFixed ? 1 : type.layout == Layout::kViews ? 3 : 2;
    default:
      return 2;
  }
}

void require(bool holds) {
  if (!holds) throw UnfitValue("damaged: an Arrow offset or index points outside its array");
}

bool test_bit(const void* bits, std::int64_t at) {
  return (static_cast<const unsigned char*>(bits)[at / 8] >> at % 8 & 1) != 0;
}

bool may_have_nulls(const ArrowArray& array) {
  return array.null_count != 0 && array.buffers[0] != nullptr;
}

}  // namespace

void check_array(const ArrowType& type, const ArrowArray& array) {
  if (type.kind == Kind::kUnsupported) return;
  const bool dictionary = type.kind == Kind::kDictionary;
  if (array.length < 0 || array.offset < 0 || array.n_buffers < buffers_needed(type) ||
      (dictionary ? array.dictionary == nullptr : array.n_children != std::ssize(type.children))) {
    throw InvalidArgument(cat("the Arrow array of ", quote(type.name), " does not match its type"));
  }
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    check_array(type.children[i], dictionary ? *array.dictionary : *array.children[i]);
  }
}

Cell::Cell(const ArrowType& type, const ArrowArray& array, std::int64_t i)
    : type_(&type), array_(&array), at_(array.offset + i) {
  require(i >= 0 && i < array.length);
  switch (type.kind) {
    case Kind::kNull:
      null_ = true;
      break;
    case Kind::kUnsupported:
      break;
    case Kind::kRunEnd:
      *this = Cell(type.children[1], *array.children[1], find_run());
      break;
    case Kind::kDenseUnion:
    case Kind::kSparseUnion:
      *this = union_member();
      break;
    default:
      null_ = may_have_nulls(array) && !bit(0);
      if (type.kind == Kind::kDictionary && !null_) {
        *this = Cell(type.children[0], *array.dictionary, integer());
      }
  }
}

bool Cell::bit(int buffer) const { return test_bit(array_->buffers[buffer], at_); }

Value Cell::number() const {
  return load_number(type_->dtype, buffer(1) + at_ * size_of(type_->dtype));
}

std::int64_t Cell::integer_at(int which, std::int64_t at) const {
  const char* bytes = buffer(which) + at * size_of(type_->dtype);
  if (type_->dtype == DType::kInt32) return load<std::int32_t>(bytes);
  if (size_of(type_->dtype) == 8) return load<std::int64_t>(bytes);
  const Value number = load_number(type_->dtype, bytes);
  return is_unsigned(type_->dtype)
             ? static_cast<std::int64_t>(std::get<std::uint64_t>(number.get()))
             : std::get<std::int64_t>(number.get());
}

// The first run that ends after this value.
std::int64_t Cell::find_run() const {
  const ArrowArray& ends = *array_->children[0];
  std::int64_t low = 0;
  for (std::int64_t high = ends.length; low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    if (Cell(type_->children[0], ends, middle).integer() > at_) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

Cell Cell::union_member() const {
  const auto code = std::ranges::find(type_->codes, load<std::int8_t>(buffer(0) + at_));
  require(code != type_->codes.end());
  const auto member = code - type_->codes.begin();
  return {type_->children[member], *array_->children[member],
          type_->kind == Kind::kDenseUnion ? integer_at(1, at_) : at_};
}

Bytes Cell::bytes() const {
  if (type_->kind == Kind::kDecimal || type_->layout == Layout::kFixed) {
    return {buffer(1) + at_ * type_->width, static_cast<std::size_t>(type_->width)};
  }
  if (type_->layout == Layout::kOffsets) {
    const std::int64_t begin = integer_at(1, at_);
    const std::int64_t end = integer_at(1, at_ + 1);
    require(begin >= 0 && begin <= end);
    return begin == end ? "" : Bytes(buffer(2) + begin, end - begin);
  }
  // A view is a length, then up to 12 bytes in place, or a prefix, a buffer and an offset.
  const char* view = buffer(1) + at_ * 16;
  const auto size = load<std::uint32_t>(view);
  if (size <= 12) return {view + 4, size};
  const std::int64_t which = load<std::uint32_t>(view + 8);
  const std::int64_t begin = load<std::uint32_t>(view + 12);
  const char* sizes = buffer(static_cast<int>(array_->n_buffers - 1));
  require(which < array_->n_buffers - 3 && begin + size <= load<std::int64_t>(sizes + 8 * which));
  return {buffer(static_cast<int>(2 + which)) + begin, size};
}

Shape Cell::shape() const {
  Shape shape = type_->shape;
  if (type_->kind == Kind::kShapedTensor) {
    const Items sizes = field(1).items();
    require(sizes.type.is_integer());
    for (std::int64_t i = 0; i < sizes.size; ++i) shape.push_back(sizes[i].integer());
  }
  if (!shape.empty() &&
      array_bytes(DType::kUInt8, shape) != static_cast<std::uint64_t>(items().size)) {
    throw UnfitValue("a tensor whose shape does not match the number of its values");
  }
  return shape;
}

Cell::Items Cell::items() const {
  if (type_->kind == Kind::kShapedTensor) return field(0).items();
  Items items{type_->children[0], *array_->children[0], at_ * type_->width, type_->width};
  if (type_->layout != Layout::kFixed) {
    items.first = integer_at(1, at_);
    require(items.first >= 0);
    items.size = type_->layout == Layout::kViews
                     ? integer_at(2, at_)
                     : std::max<std::int64_t>(integer_at(1, at_ + 1), -1) - items.first;
  }
  require(items.size >= 0 && items.size <= items.array.length - items.first);
  return items;
}

std::optional<Bytes> Cell::Items::numbers() const {
  if (type.kind != Kind::kNumber) return std::nullopt;
  const std::int64_t begin = array.offset + first;
  for (std::int64_t i = may_have_nulls(array) ? 0 : size; i < size; ++i) {
    if (!test_bit(array.buffers[0], begin + i)) return std::nullopt;
  }
  const std::size_t width = size_of(type.dtype);
  if (size == 0) return "";
  return Bytes(static_cast<const char*>(array.buffers[1]) + begin * width, size * width);
}

}  // namespace mdsio
