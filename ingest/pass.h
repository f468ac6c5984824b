// One pass over the inputs: reads each in its format, and reports progress. Not thread-safe.
#pragma once

#include "ingest/input.h"

namespace mdsio::records {

class Pass {
 public:
  Pass(const Inputs& inputs, const InputOptions& options, bool inferring);

  struct Outcome {
    enum class Kind : std::uint8_t {
      kRead,
      kTable,    ///< No row was passed on: read it as a Table.
      kForeign,  ///< A file in a folder that turned out not to be data.
      kGone,     ///< A file in a folder that has been moved or removed since it was listed.
    };
    Kind kind = Kind::kRead;
    /// A sentence about an unfinished end that was left unread, or nothing.
    std::string unread;
  };

  /// Reads `input` from its start.
  Outcome read(Input& input, const RowGroupSink& sink);
  /// Counts rows that have been dealt with.
  void count(std::uint64_t rows);
  /// Says that `input` will not be read again in this pass.
  void leave(const Input& input);

 private:
  const InputOptions& options_;
  IngestProgress progress_;
  std::uint64_t bytes_left_behind_ = 0;
};

}  // namespace mdsio::records
