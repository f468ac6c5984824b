// Turns the samples of a RowSource into Arrow record batches of one type.
#pragma once

#include "export/arrow_output.h"
#include "maintain/query/row_source.h"

namespace mdsio {

/// A value does not fit the type inferred from earlier values.
struct TypeChanged : std::exception {
  explicit TypeChanged(std::string name) : column(std::move(name)) {}
  std::string column;
};

/// Not thread-safe.
class ArrowTable {
 public:
  /// `source` must outlive this. Throws InvalidArgument if the shards differ in their columns.
  ArrowTable(const RowSource& source, bool json_as_text);

  /// A struct without values.
  const OutColumn& record() const { return record_; }
  /// Widens the types for the values of the shards that are not flagged in `skipped`: for the
  /// selected ones, or without `filters` for all.
  void infer_types(std::vector<bool> skipped, bool filters);
  /// Leaves as JSON text the `json` columns that hold lists, objects, or nothing but null.
  void keep_containers_as_text();
  /// Adds the selected samples to `batch`, a copy of record(). Throws TypeChanged.
  void fill(const SampleGroup& group, OutColumn& batch);

 private:
  bool widen(std::size_t i, Bytes value);
  template <class Take>
  void for_each_value(const SampleGroup& group, Take take) const;

  const RowSource& source_;
  Schema schema_;
  OutColumn record_{.kind = OutColumn::Kind::kStruct};
  bool infers_type_ = false;
};

}  // namespace mdsio
