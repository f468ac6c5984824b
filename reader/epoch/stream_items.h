// A stream's samples or packed rows, as an order sees them. What these give for some samples stays
// the same when more are appended.
#pragma once

#include "reader/epoch/open_stream.h"
#include "reader/order/stream_passes.h"

namespace mdsio {

class RowPlanner;

/// For each shard, how many samples an order may take from it.
std::vector<std::uint32_t> items_of(const OpenStream& stream);

/// The samples from `first` up to `size.samples`. `origin` is the stream's first sample and shard.
order::Items sample_items(const OpenStream& stream, SampleRef origin, std::uint64_t first,
                          const order::StreamSize& size, order::Window window);

/// The rows of those samples, whose shards this adds to `planner` as of its stream `number`.
order::Items row_items(const OpenStream& stream, std::uint32_t number, std::uint64_t first,
                       const order::StreamSize& size, order::Window window, RowPlanner& planner);

/// What `stream` holds now, for an order with this window.
order::StreamSize size_of(const OpenStream& stream, order::Window window);

}  // namespace mdsio
