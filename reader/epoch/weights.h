// From a user's weights to the draws of an epoch. No I/O.
#pragma once

#include <cstdint>
#include <vector>

#include <mdsio/dataset_options.h>

#include "reader/epoch/open_stream.h"

namespace mdsio {

/// Throws InvalidArgument that says what to change.
void check_weights(const std::vector<Stream>& streams, const DatasetOptions& options);

/// How many samples an epoch takes from each stream. Throws InvalidArgument.
std::vector<std::uint64_t> count_draws(const std::vector<OpenStream>& streams,
                                       const DatasetOptions& options, std::uint64_t global_batch);

}  // namespace mdsio
