// Parquet and Arrow inputs, decoded by InputOptions::read_table. Errors name the input.
// An object reads its input once.
#pragma once

#include "ingest/column_rules.h"
#include "ingest/input.h"
#include "ingest/table_field.h"

namespace mdsio::records {

class Table {
 public:
  Table(Input& input, const InputOptions& options);

  /// Reads all rows, to find the fields that hold nulls or outgrow their column in `base`. Gives
  /// the columns for the fields in `wanted`, or for all if that is empty. Nothing if there is no
  /// row.
  std::optional<Columns> infer(const Columns& wanted, const ColumnRules& base);
  /// Of those, the ones whose bytes become text only because some are null.
  const std::vector<std::string>& columns_with_base64() const { return with_base64_; }

  /// Passes the rows to `sink` as samples, with the fields of `partition`. Throws InvalidArgument
  /// for a field that cannot go into the columns.
  void read(const ColumnRules& rules, Bytes partition, const RowGroupSink& sink);

  bool has_field(std::string_view name) const;
  /// Whether it has a field for which `schema` has no column.
  bool has_more_than(const Schema& schema) const;

 private:
  template <class Work>
  auto with_input_name(Work work) const;

  std::string name_;
  OwnedStream stream_;
  ArrowType record_;
  std::vector<TableField> fields_;
  std::vector<std::string> with_base64_;
};

}  // namespace mdsio::records
