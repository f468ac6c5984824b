// ingest(), in two steps, for a caller that shows the report even if some inputs have failed.
#pragma once

#include <exception>

#include <mdsio/ingest.h>

namespace mdsio::records {

struct Ingestion {
  /// Throws the error that ingest() does for `result.failed`.
  void throw_if_failed() const;

  IngestResult result;
  std::exception_ptr first_failure;
  bool is_dry = false;
};

Ingestion run_ingestion(const Location& dataset, const std::vector<std::string>& inputs,
                        const IngestOptions& options);

}  // namespace mdsio::records
