// Recognises what release 0.1.0 has taken. Its records know nothing of partitions, and they know a
// table's row by its encoded sample. For other inputs they are today's.
#pragma once

#include "ingest/ingested_inputs.h"
#include "ingest/input.h"

namespace mdsio::records {

struct OlderMatch {
  InputRecord older;
  InputRecord current;  ///< The same rows, as they are recorded today.
};

/// The longest such record that `input` matches. `schema` is that of the dataset's first shard.
/// Reads only the first rows unless one of them could. Throws InvalidArgument for a rewritten file.
std::optional<OlderMatch> match_first_release(Input& input, const InputOptions& options,
                                              const Schema& schema, const IngestedInputs& ingested);

}  // namespace mdsio::records
