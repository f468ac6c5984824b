// All that an epoch's order depends on, besides the sizes of the shards. Plain values.
//
// An epoch is a sequence of positions. A step is the positions of one global batch. A draw is one
// use of a stream's sample, and each position is filled by a draw.
// A lane is one of `lanes` interleaved subsequences of the epoch (Mosaic's canonical nodes). Each
// has its own shards, so a node that keeps to its lanes downloads only those.
#pragma once

#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/dataset_options.h>

namespace mdsio::order {

/// The order of a given version never changes.
inline constexpr std::uint64_t kNewestOrder = 2;

/// The largest count that every JSON library keeps exact.
inline constexpr std::uint64_t kMaxEpochSize = std::uint64_t{1} << 53;
inline constexpr std::uint64_t kMaxLanes = 1 << 16;
inline constexpr std::uint64_t kMaxLanesTimesStreams = 1 << 20;
inline constexpr std::uint64_t kMaxGlobalBatch = 1 << 26;

/// A range of an epoch that was laid out for one batch size. Random batching has no legs.
struct Leg {
  std::uint64_t origin = 0;  ///< Its first position.
  std::uint64_t group = 0;   ///< The global batch size; for kDevicePerStream, that of a rank.

  bool operator==(const Leg&) const = default;
};

/// The usual size of a run.
inline constexpr std::uint64_t kRunBytes = 1 << 20;
/// No shard is this large, so as a unit it makes each shard one run.
inline constexpr std::uint64_t kWholeShards = std::uint64_t{1} << 32;

/// How order 2 mixes one stream.
struct Window {
  std::uint64_t unit = kRunBytes;  ///< The bytes in a run.
  std::uint64_t bytes = 1;         ///< Of the runs that all lanes together mix at a time.

  bool operator==(const Window&) const = default;
};

/// Positions that an epoch leaves out. They are counted as if it left out none.
struct Skip {
  std::uint64_t epoch = 0, begin = 0, end = 0;

  auto operator<=>(const Skip&) const = default;
};

/// What a stream of a schedule holds from one position of the run on. Its items are what the order
/// deals out: samples, or packed rows.
struct StreamSize {
  std::uint64_t from = 0;
  std::uint64_t samples = 0, items = 0;
  std::uint64_t tokens = 0;      ///< Without packing, each sample counts as one.
  std::uint64_t item_bytes = 1;  ///< On average.
  std::uint64_t added = 0;       ///< The items that the appended samples make on their own.
};

/// A run that is one endless sequence, which its epochs only cut into lengths. Positions count from
/// the start of the run here. What comes at a position depends on nothing that begins after it.
struct Schedule {
  /// What the shares of a stage add up to.
  static constexpr std::uint64_t kAllShares = std::uint64_t{1} << 32;

  struct Stage {
    std::uint64_t from = 0;
    std::map<std::string, std::uint64_t> shares;  ///< Of the tokens. None is 0.
  };
  struct Stream {
    Window window;
    std::vector<StreamSize> sizes;  ///< The first is from 0, and each has more samples.
  };

  std::vector<Stage> stages;              ///< Those that begin before the epoch ends.
  std::map<std::string, Stream> streams;  ///< All that have a share in any of them.
  std::uint64_t begin = 0, end = 0;       ///< Of the epoch.
  std::uint64_t item_tokens = 1;          ///< The length of a row.
};

struct Settings {
  std::uint64_t version = 1;
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  std::uint32_t lanes = 1;
  bool shuffle = false;
  std::uint64_t block_size = 1;  ///< Order 2 does not use it.
  Sampling sampling = Sampling::kBalanced;
  std::uint64_t granularity = 1;
  Batching batching = Batching::kRandom;
  std::vector<std::uint64_t> draws;  ///< How many samples the epoch takes from each stream.
  std::vector<Window> windows;       ///< Of each stream, in order 2.
  std::vector<Leg> legs;             ///< By rising origin, from 0.
  std::vector<Skip> skips{};         ///< Of the whole run, in rising order, without overlaps.
  /// With one, the order does not depend on `draws` and `windows`, which only describe it.
  std::optional<Schedule> schedule{};

  std::uint64_t total_draws() const {
    if (schedule) return schedule->end - schedule->begin;
    return std::accumulate(draws.begin(), draws.end(), std::uint64_t{0});
  }
};

/// The ranks and workers that read an epoch, and which of them this is. Replicas count as one rank.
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
