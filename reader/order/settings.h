// All that an epoch's order depends on, besides the sizes of the shards. Plain values.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include <mdsio/dataset_options.h>

namespace mdsio::order {

/// Stands in each checkpoint. The order of a version never changes.
inline constexpr std::uint64_t kOrderVersion = 1;

/// The largest count that every JSON library keeps exact.
inline constexpr std::uint64_t kMaxEpochSize = std::uint64_t{1} << 53;
inline constexpr std::uint64_t kMaxLanes = 1 << 16;
inline constexpr std::uint64_t kMaxLanesTimesStreams = 1 << 20;
inline constexpr std::uint64_t kMaxGlobalBatch = 1 << 26;

/// A stretch of an epoch that was laid out for one batch size. Random batching needs none.
struct Leg {
  std::uint64_t origin = 0;  ///< Its first position.
  std::uint64_t group = 0;   ///< The global batch size; for kDevicePerStream, that of a rank.

  bool operator==(const Leg&) const = default;
};

struct Settings {
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  std::uint32_t lanes = 1;
  bool shuffle = false;
  std::uint64_t block_size = 1;
  Sampling sampling = Sampling::kBalanced;
  std::uint64_t granularity = 1;
  Batching batching = Batching::kRandom;
  std::vector<std::uint64_t> draws;  ///< How many samples the epoch takes from each stream.
  std::vector<Leg> legs;             ///< By rising origin, from 0.

  std::uint64_t total_draws() const {
    return std::accumulate(draws.begin(), draws.end(), std::uint64_t{0});
  }
};

/// Who reads. Replicas count as one rank.
struct Layout {
  std::uint64_t ranks = 1;
  std::uint64_t rank = 0;
  std::uint64_t ranks_per_node = 1;
  std::uint64_t batch_size = 1;
  std::uint64_t workers = 1;
  std::uint64_t worker = 0;
  bool exact = false;  ///< Leaves out the padding of the last step.

  std::uint64_t global_batch() const { return ranks * batch_size; }
};

}  // namespace mdsio::order
