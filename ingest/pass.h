// One pass over the inputs: reads each in its format, and reports progress. Not thread-safe.
#pragma once

#include "base/ordered_queue.h"
#include "ingest/input.h"

namespace mdsio::records {

/// How many threads parse row groups. One thread splits the rows, and cannot feed more than 8.
inline std::size_t parse_threads() { return std::min<std::size_t>(default_threads(), 8); }

/// Whether a queue of row groups holds enough for its `threads`. Only very long rows reach 64 MiB.
inline bool is_full(const QueueStatus& queue, std::size_t threads) {
  return queue.jobs >= 2 * threads + 2 || queue.bytes > (64 << 20);
}

/// Whether to parse `group` on the calling thread. For a small file, a handoff costs more than
/// that.
inline bool runs_inline(const RowGroup& group, const QueueStatus& queue) {
  return queue.jobs == 0 && group.text.size() < kRowGroupBytes / 4;
}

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
    /// A warning if the input has an incomplete end that was not read, or else empty.
    std::string unread;
  };

  /// Reads `input` from its start.
  Outcome read(Input& input, const RowGroupSink& sink);
  /// Adds `rows` to the progress, and reports it.
  void count(std::uint64_t rows);
  /// Says that `input` will not be read again in this pass.
  void leave(const Input& input);

 private:
  const InputOptions& options_;
  IngestProgress progress_;
  std::uint64_t finished_bytes_ = 0;
};

}  // namespace mdsio::records
