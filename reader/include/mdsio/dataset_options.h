// What a Dataset reads, and in which order. Plain values; docs/concepts.md defines the terms.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/pack.h>
#include <mdsio/store.h>

namespace mdsio {

/// One stored dataset within a mix.
struct Stream {
  /// Where the data is. Without a remote it is read from `local`; with one, `local` is its cache.
  Location remote;
  std::filesystem::path local;
  /// A subfolder of both.
  std::string split;

  /// At most one weight: a share of the epoch (then every stream needs one), how many times each
  /// sample comes, or how many samples come. Without one, each sample comes once.
  std::optional<double> proportion;
  std::optional<double> repeat;
  std::optional<std::uint64_t> choose;

  /// Reads the data as it was at this revision. By default it is the newest at opening.
  std::optional<std::uint64_t> revision;
  /// Makes the stream just these samples, in this order.
  std::optional<std::vector<std::uint64_t>> indices;

  /// A hash that every shard must have and match. It rules out range reads of uncompressed shards.
  std::string validate_hash;
  StorageOptions storage_options;

  /// Instead of `revision`: reads the revision that has this tag.
  std::string tag{};
  /// Makes the stream the samples of this stored view. It rules out `indices`.
  std::string view{};
  /// What a schedule and its checkpoints call the stream.
  std::string name{};
};

/// The weights of the streams, by name, from one position of a run until the next stage.
struct Stage {
  std::uint64_t from = 0;  ///< Counts the rows of all ranks, through the epochs.
  std::map<std::string, double> weights;
};

/// Whether a stream that gives only a part of its samples gives other ones in each shuffled epoch.
enum class Sampling { kBalanced, kFixed };

/// How the streams share batches. No method drops a sample.
enum class Batching {
  kRandom,          ///< The streams are interleaved evenly.
  kStratified,      ///< Every global batch has the same make-up.
  kPerStream,       ///< Every global batch is of one stream.
  kDevicePerStream  ///< Every batch of a rank is of one stream.
};

/// A program that starts the ranks, and names each in its own environment variables.
enum class Launcher { kSlurm, kMpi };

struct DatasetOptions {
  /// The samples in one rank's batch. Ranks take whole batches in turn.
  std::uint64_t batch_size = 1;
  /// Whether each epoch has a new random order.
  bool shuffle = false;
  /// Decides the order, together with the epoch. A checkpoint overrides it.
  std::uint64_t shuffle_seed = 9176;
  /// About how many samples a lane shuffles together. It chooses order 1. More mixes better and
  /// keeps more shards in use at once. By default 4 million over all lanes, and at least 262,144
  /// for each.
  std::optional<std::uint64_t> shuffle_block_size;
  /// The number of lanes, and so of the places in the data that a global batch draws on. Each lane
  /// needs room in the cache. By default the number of nodes; a checkpoint overrides it.
  std::optional<std::uint64_t> num_canonical_nodes;

  /// The samples that all ranks together get in an epoch; by default those of all streams. It
  /// rules out a stream's `repeat` and `choose`.
  std::optional<std::uint64_t> epoch_size;
  Sampling sampling_method = Sampling::kBalanced;
  /// Takes a part of a stream so many samples at a time from one shard, to need fewer shards.
  std::uint64_t sampling_granularity = 1;
  Batching batching_method = Batching::kRandom;
  /// For evaluation: repeats no sample to even out the ranks, which may then differ by a batch.
  bool exact = false;

  /// The columns that batches hold. Empty for all. Added columns are fetched only if they are
  /// among these, and a dataset's own only if any of them is.
  std::vector<std::string> columns;
  /// The most bytes in the cache on disk; by default half of the free disk. It must hold the
  /// largest remote shard. The shuffle's windows shrink to fit.
  std::optional<std::uint64_t> cache_limit;

  /// By default $RANK, $WORLD_SIZE and $LOCAL_WORLD_SIZE, or else 0, 1 and 1. Without a rank, an
  /// epoch throws InvalidArgument if $WORLD_SIZE is above 1, and warns if only `world_size` is.
  std::optional<std::uint64_t> rank;
  std::optional<std::uint64_t> world_size;
  std::optional<std::uint64_t> ranks_per_node;
  /// So many neighbouring ranks get the same samples, as tensor parallelism needs.
  std::uint64_t replication = 1;

  /// The bytes that all lanes together mix at a time. It chooses order 2. More mixes better, and
  /// takes about 2.5 times its size in memory or in the cache. By default 512 MiB, and at least
  /// 64 MiB for each lane; 8 GiB for shards that can only be read whole.
  std::optional<std::uint64_t> shuffle_window;
  /// 1 or 2. By default order 1 where `shuffle_block_size` is given, where its window is at most
  /// 1 GiB, and without shuffling; else order 2. A checkpoint keeps its own.
  std::optional<std::uint64_t> order_version;

  /// Takes the rank from this launcher's variables. They do not count otherwise, since its tasks
  /// may be independent; an epoch then gives a warning, unless `world_size` is given.
  std::optional<Launcher> launcher;

  /// Makes epochs of packed rows. All that counts samples of an epoch then counts rows, and
  /// proportions are shares of tokens.
  std::optional<Pack> pack{};
  /// Instead of the streams' own weights. The first stage is from 0, and the last has no end.
  std::vector<Stage> schedule{};
};

}  // namespace mdsio
