// The pass that writes: matches each input against the records, and appends its new rows.
#pragma once

#include "ingest/column_rules.h"
#include "ingest/find_inputs.h"

namespace mdsio::records {

/// `result.report` keeps what earlier attempts have added. Returns the
/// error of the first input in `result.failed`, if any. Throws Conflict if another writer took an
/// input.
std::exception_ptr append_inputs(const std::shared_ptr<Store>& dataset,
                                 const WriterOptions& settings, const ColumnRules& rules,
                                 Inputs& inputs, const IngestOptions& options,
                                 IngestResult& result);

}  // namespace mdsio::records
