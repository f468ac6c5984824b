// Converts Arrow data to the values of a writer's columns. A value changes only as its column's
// rules allow; see docs/arrow.md. Not thread-safe.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "writer/arrow/cell.h"

namespace mdsio {

/// Converts the cells of one column.
class CellConverter {
 public:
  explicit CellConverter(Column column) : column_(std::move(column)) {}

  /// The result borrows from the array, and is valid until the next call. It may still be refused
  /// by the encoder. Throws InvalidValue.
  Value convert(const ArrowType& type, const ArrowArray& array, std::int64_t i);
  /// The same for one field of row `i` of a record batch.
  Value convert_field(const ArrowType& record, const ArrowArray& batch, std::size_t field,
                      std::int64_t i);

 private:
  Value from_cell(const Cell& cell);
  Value from_decimal(const Cell& cell);
  Value from_list(const Cell& cell);
  void gather(const Cell& list, std::size_t depth, DType dtype);
  void add_number(const Value& number, DType dtype);

  Column column_;
  std::string scratch_;
  Shape shape_;
};

/// Gives the rows of record batches, for Writer::write_row().
class ArrowRows {
 public:
  /// Fields that are not in `schema` are ignored. Throws InvalidArgument that names the column,
  /// where one is missing or its field's type can never go into it.
  ArrowRows(ArrowType record, const Schema& schema);

  /// Borrows `batch` until the next call, and returns its number of rows. Throws InvalidArgument.
  std::int64_t bind(const ArrowArray& batch);
  /// One value for each column, valid until the next call.
  /// Throws InvalidValue, after which other rows can still be read.
  std::span<const Value> row(std::int64_t i);

 private:
  ArrowType record_;
  std::vector<std::size_t> fields_;
  std::vector<CellConverter> converters_;
  std::vector<Value> values_;
  const ArrowArray* batch_ = nullptr;
};

/// Adds to `names` the fields that are null, or have null in a list, in some row of `batch`.
void find_nulls(const ArrowType& record, const ArrowArray& batch, std::set<std::string>& names);

}  // namespace mdsio
