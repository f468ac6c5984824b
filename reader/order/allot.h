// Arranges a stream's shards, and shares its draws among them. `sizes` are the shards' samples.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace mdsio::order {

/// The numbers of the shards that have samples. With a key they are sorted by a hash, so that a new
/// shard leaves the others in their order.
std::vector<std::uint32_t> arrange(const std::vector<std::uint32_t>& sizes,
                                   std::optional<std::uint64_t> key);

/// How many of `draws` each shard supplies. Each first gets its full repeats. The rest goes to the
/// shards in a keyed order, in multiples of `granularity`, close to proportionally.
std::vector<std::uint64_t> allot(const std::vector<std::uint32_t>& sizes, std::uint64_t samples,
                                 std::uint64_t draws, std::uint64_t granularity, std::uint64_t key);

}  // namespace mdsio::order
