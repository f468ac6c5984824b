// From a user's weights and limits to the order's settings. No I/O.
#pragma once

#include <cstdint>
#include <vector>

#include <mdsio/dataset_options.h>

#include "reader/epoch/open_stream.h"
#include "reader/order/settings.h"

namespace mdsio {

/// Throws InvalidArgument that says what to change.
void check_weights(const std::vector<Stream>& streams, const DatasetOptions& options);

/// How many samples an epoch takes from each stream. Throws InvalidArgument.
std::vector<std::uint64_t> count_draws(const std::vector<OpenStream>& streams,
                                       const DatasetOptions& options, std::uint64_t global_batch);

/// The largest block size, up to that of `settings`, with which the cache of a node holds the
/// current and the next window of each of its `lanes`.
std::uint64_t fit_block_size(const std::vector<OpenStream>& streams, order::Settings settings,
                             std::uint64_t lanes, std::uint64_t cache_limit);

}  // namespace mdsio
