// From resolved samples to a Batch.
#pragma once

#include <string>
#include <vector>

#include <mdsio/batch.h>

#include "reader/epoch/resolved_samples.h"

namespace mdsio {

/// The batch of the samples from `begin` up to `end`, with the columns `names`, or all if that is
/// empty. Throws CorruptData, and InvalidArgument if the samples' columns do not go together.
Batch gather_batch(const ResolvedSamples& resolved, std::size_t begin, std::size_t end,
                   const std::vector<std::string>& names, BufferPool& buffers,
                   std::size_t threads = 1);

}  // namespace mdsio
