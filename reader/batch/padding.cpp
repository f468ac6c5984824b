#include "reader/batch/padding.h"

#include <algorithm>
#include <utility>

#include <mdsio/error.h>

#include "base/text.h"
#include "reader/batch/batch_columns.h"

namespace mdsio {
namespace {

using Axes = std::span<const std::uint64_t>;

// Copies an array of `shape` into the corner of one of `padded`, whose size in bytes is `size`.
void copy_corner(Bytes values, Axes shape, Axes padded, char* out, std::size_t size) {
  if (shape.size() <= 1 || values.empty()) {
    values.copy(out, values.size());
    return;
  }
  const std::size_t step = values.size() / shape[0], padded_step = size / padded[0];
  for (std::size_t i = 0; i < shape[0]; ++i) {
    copy_corner(values.substr(i * step, step), shape.subspan(1), padded.subspan(1),
                out + i * padded_step, padded_step);
  }
}

}  // namespace

Shape padded_shape(const BatchColumn& column, std::optional<std::int64_t> length) {
  const Encoding& encoding = column.encoding();
  std::size_t first = 0;
  while (first < column.size() && is_missing(column, first)) ++first;
  const bool is_fixed = encoding.dtype && encoding.size;
  Shape row = first < column.size() ? column.shape(first)
              : is_fixed            ? encoding.shape.value_or(Shape())
                                    : Shape{0};
  for (std::size_t i = first + 1; i < column.size(); ++i) {
    if (is_missing(column, i)) continue;
    const Shape shape = column.shape(i);
    if (shape.size() != row.size()) {
      throw InvalidArgument(
          cat("the arrays of ", quote(column.name()), " differ in their dimensions"));
    }
    std::ranges::transform(row, shape, row.begin(), std::ranges::max);
  }
  if (length) {
    if (row.empty() || std::cmp_greater(row[0], *length)) {
      std::string axes;
      for (const std::uint64_t axis : row) axes += cat(axes.empty() ? "" : ", ", axis);
      throw InvalidArgument(cat("the samples of ", quote(column.name()), " need the shape (", axes,
                                row.size() == 1 ? "," : "",
                                "), which does not fit length=", *length));
    }
    row[0] = *length;
  }
  row.insert(row.begin(), column.size());
  return row;
}

void copy_into_padded(const BatchColumn& column, const Shape& shape, char* out) {
  const Axes row = Axes(shape).subspan(1);
  std::size_t size = size_of(column.dtype());
  for (const std::uint64_t axis : row) size *= axis;
  for (std::size_t i = 0; i < column.size(); ++i) {
    copy_corner(column[i], column.shape(i), row, out + i * size, size);
  }
}

}  // namespace mdsio
