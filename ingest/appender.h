// One attempt to append the new rows of some inputs, through one writer.
#pragma once

#include "ingest/input.h"

namespace mdsio::records {

/// `options` are the user's. `settings` are for the writer, and have all columns resolved.
/// Replaces `result`, except for its report, to which it adds what was committed even if it throws.
void append_inputs(const Location& dataset, const WriterOptions& settings, Inputs& inputs,
                   const IngestOptions& options, IngestResult& result);

}  // namespace mdsio::records
