// The writer's settings for an ingestion, and its columns.
#pragma once

#include "ingest/column_rules.h"
#include "ingest/input.h"

namespace mdsio::records {

/// Throws InvalidArgument for the mistakes that would otherwise show only after the inputs have
/// been read once. Encodings may be empty.
void check_settings(WriterOptions settings);

struct Settings {
  WriterOptions writer;
  ColumnRules rules;
};

/// Reads the inputs if the columns must be inferred, or may grow. Nothing if there is neither a
/// dataset nor a row.
std::optional<Settings> choose_settings(Store& dataset, const Index& index,
                                        std::vector<Input>& inputs, const IngestOptions& options);

}  // namespace mdsio::records
