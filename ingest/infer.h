// Finds the columns for a new dataset, or those that a dataset must grow to.
#pragma once

#include <span>

#include "ingest/column_rules.h"
#include "ingest/input.h"

namespace mdsio::records {

/// Reads all of each file, and the first rows of each pipe. Keeps the encodings that the options
/// declare. Empty if there is no row. Throws InvalidValue for a row that would stop the ingestion.
///
/// `base` has the dataset's columns so far. The result lacks those that no row has, but for json.
Columns infer_columns(std::span<Input> inputs, const IngestOptions& options,
                      const ColumnRules& base = {});

}  // namespace mdsio::records
