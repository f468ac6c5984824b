#include "reader/epoch/stream_items.h"

#include "reader/pack/row_planner.h"

namespace mdsio {
namespace {

std::uint64_t bytes_of(std::uint64_t items, const order::StreamSize& size) {
  return std::min<order::Wide>(order::Wide{items} * size.item_bytes, order::kWholeShards - 1);
}

}  // namespace

std::vector<std::uint32_t> items_of(const OpenStream& stream) {
  std::vector<std::uint32_t> sizes = stream.shard_sizes();
  for (std::size_t i = 0; stream.view() && i < sizes.size(); ++i) sizes[i] = stream.view()->kept(i);
  return sizes;
}

order::Items sample_items(const OpenStream& stream, SampleRef origin, std::uint64_t first,
                          const order::StreamSize& size, order::Window window) {
  const std::vector<std::uint32_t> sizes = items_of(stream);
  const std::vector<std::uint64_t> bytes = stream.kept_bytes(window.unit);
  order::Items items{.window = window};
  std::uint64_t end = 0;
  for (std::uint32_t i = 0; i < sizes.size() && end < size.samples; ++i) {
    const std::uint64_t begin = std::exchange(end, end + sizes[i]);
    if (end <= first) continue;
    const bool is_first = items.sizes.empty();
    if (is_first)
      items.first = {origin.index + first, origin.shard + i,
                     static_cast<std::uint32_t>(first - begin)};
    items.sizes.push_back(std::min(end, size.samples) - std::max(begin, first));
    // The shards at both ends may be filled up by an append.
    items.bytes.push_back(is_first || end >= size.samples ? bytes_of(items.sizes.back(), size)
                                                          : bytes[i]);
  }
  return items;
}

order::Items row_items(const OpenStream& stream, std::uint32_t number, std::uint64_t first,
                       const order::StreamSize& size, order::Window window, RowPlanner& planner) {
  std::vector<PackedShard> shards = stream.packed()->shards(first, size.samples);
  order::Items items{.window = window};
  for (const PackedShard& shard : shards) {
    items.sizes.push_back(shard.rows);
    items.bytes.push_back(bytes_of(shard.rows, size));
  }
  if (window.unit != order::kWholeShards) {
    // A run needs the whole blocks at its ends, and a tenth is kept for the documents' lengths.
    const order::RowShape shape = shape_of(stream.packed()->pack());
    const std::uint64_t block = bytes_of(shape.block_tokens() / shape.length, size);
    items.window.bytes = std::max<std::uint64_t>(
        order::scale(window.bytes / 10 * 9, 2 * window.unit, 0, 2 * window.unit + block), 1);
  }
  items.first.shard = planner.add(number, stream.packed(), std::move(shards));
  return items;
}

order::StreamSize size_of(const OpenStream& stream, order::Window window) {
  const std::uint64_t each = stream.bytes(window.unit) / std::max<std::uint64_t>(stream.items(), 1);
  return {0, stream.size(), stream.items(), stream.tokens(), std::max<std::uint64_t>(each, 1)};
}

}  // namespace mdsio
