// The fields of a table's rows, and what ingestion asks of their values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "writer/arrow/cell.h"

namespace mdsio::records {

/// A column of a table. Hugging Face's struct of a file's `bytes` and `path` counts as two: the
/// bytes under the struct's name, and "<name>_path".
struct TableField {
  /// All fields of `record`, which must outlive them.
  static std::vector<TableField> all_of(const ArrowType& record);

  /// Nothing if it is null. Throws UnfitValue.
  std::optional<Cell> cell(const ArrowType& record, const ArrowArray& batch,
                           std::int64_t row) const;
  /// The column that pandas adds for an unnamed index.
  bool is_pandas_index() const { return name.starts_with("__index_level_"); }

  std::string name;
  const ArrowType* type = nullptr;
  std::size_t place = 0;
  std::optional<std::size_t> inner_place;
  /// A named index that the Python package has made from pandas' metadata. Release 0.1.0 left it
  /// out, so a dataset may lack it.
  bool is_range_index = false;
};

bool holds_binary(const ArrowType& type);
/// Whether `type` holds every number in `cell`, which may be a list: see holds_number().
bool holds_numbers(DType type, const Cell& cell, bool exactly);

/// Appends bytes that tell `cell` from any other value. They do not depend on the width of a
/// number, or on how a file lays values out. Throws UnfitValue.
void append_identity(std::string& out, const Cell& cell);

}  // namespace mdsio::records
