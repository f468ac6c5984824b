// Parquet and Arrow inputs, decoded by InputOptions::read_table. Errors name the input.
#pragma once

#include "ingest/input.h"
#include "writer/arrow/type.h"

namespace mdsio::records {

class Table {
 public:
  Table(Input& input, const InputOptions& options);

  /// Reads all rows, to find the fields that hold nulls. Gives the columns for
  /// the fields in `wanted`, or for all if that is empty; none if there is no row.
  Columns infer(const Columns& wanted);

  /// Passes the rows to `sink` as samples of `schema`. A field that is not a column throws
  /// InvalidArgument, unless `drop_unknown`.
  void read(const Schema& schema, bool drop_unknown, const RowGroupSink& sink);

 private:
  template <class Work>
  auto with_input_name(Work work) const;

  std::string name_;
  Input::LocalFile file_;
  OwnedStream stream_;
  ArrowType record_;
};

}  // namespace mdsio::records
