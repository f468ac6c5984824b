// Finds the columns for a new dataset.
#pragma once

#include "ingest/input.h"

namespace mdsio::records {

/// Reads all of each file, and the first rows of each pipe. Keeps the encodings that the options
/// declare. Empty if there is no row. Throws InvalidValue for a row that would stop the ingestion.
Columns infer_columns(Inputs& inputs, const IngestOptions& options);

}  // namespace mdsio::records
