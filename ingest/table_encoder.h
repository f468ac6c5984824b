// Encodes the rows of a table as samples, each with the hash of all that it has. Not thread-safe.
#pragma once

#include "ingest/row_encoder.h"
#include "ingest/table_field.h"
#include "writer/arrow/rows.h"

namespace mdsio::records {

class TableEncoder {
 public:
  /// `name` is for warnings. Throws InvalidArgument for a field that cannot go into the columns.
  TableEncoder(const std::string& name, const ArrowType& record,
               const std::vector<TableField>& fields, const ColumnRules& rules, Bytes partition,
               RowGroupSink sink);

  /// `batch` must have passed check_array().
  void add(const ArrowArray& batch);
  void finish() { samples_.flush(); }

 private:
  // Where the values of one column come from. Without a field it is `constant`.
  struct Source {
    const TableField* field = nullptr;
    CellConverter converter;
    bool is_base64 = false, must_be_exact = false;
    Value constant;
    std::string text;
  };

  void bind(const std::string& name, const Column& column, Source& source);
  void bind_partition(Bytes partition);
  void append_hash(Buffer& out, const ArrowArray& batch, std::int64_t row);
  Value convert(const Column& column, Source& source, const ArrowArray& batch, std::int64_t row);
  void add_unfit(const InvalidValue& error, const ArrowArray& batch, std::int64_t row);

  const ArrowType& record_;
  const ColumnRules& rules_;
  std::vector<const TableField*> by_name_;
  std::vector<Source> sources_;
  std::vector<Value> values_;
  std::string partition_;
  std::optional<RowEncoder> partition_encoder_;
  SampleEncoder encoder_;
  RowGroupSink sink_;
  RowGroupBuilder samples_;
  std::string identity_;
  std::uint64_t rows_ = 0;
};

}  // namespace mdsio::records
