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
/// `text_keys` gets the new keys whose values are all text or null.
Columns infer_columns(std::span<Input> inputs, const IngestOptions& options,
                      const ColumnRules& base = {}, ColumnRules::Names* text_keys = nullptr);

}  // namespace mdsio::records
