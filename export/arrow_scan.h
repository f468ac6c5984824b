// Samples as Arrow streams that outlive their maker, for a query engine to read in place.
#pragma once

#include <mdsio/export.h>

#include "export/arrow_table.h"

namespace mdsio {

/// Reads the index, and warns if a view or an added column lags.
RowSource open_source(const Location& dataset, const ExportOptions& options);

/// Immutable. Copies share everything.
class ArrowScan {
 public:
  /// The sources come one after another, and must have the same columns. Reads the first and the
  /// last shard of each if a column's type depends on its values. Throws InvalidArgument.
  ArrowScan(std::vector<RowSource> sources, bool json_as_text, std::string number_column);

  OwnedSchema schema() const;
  /// Each stream begins at the first sample, and reads nothing until it is asked for a batch.
  OwnedStream stream() const;

 private:
  struct State;
  class Reader;

  std::shared_ptr<const State> state_;
};

}  // namespace mdsio
