// A DatasetSnapshot with the dataset's settings and this process's place in the job. It works out
// the state of an epoch and starts iterations, for Dataset and for the Python package.
//
// Immutable and thread-safe. A change gives a new one, which shares all it can with this one.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <mdsio/dataset.h>

#include "reader/epoch/epoch_reader.h"
#include "reader/epoch/epoch_state.h"
#include "reader/epoch/snapshot.h"
#include "reader/epoch/windows.h"
#include "reader/epoch/world.h"

namespace mdsio {

struct Iteration {
  /// The dataset's own, unless the epoch began on data that has since been rewritten.
  std::shared_ptr<const DatasetSnapshot> snapshot;
  std::unique_ptr<EpochReader> reader;
  bool is_packed = false;
};

/// One of the processes that take a rank's batches in turn.
struct Worker {
  std::uint64_t number = 0;
  std::uint64_t count = 1;
};

class OpenDataset {
 public:
  OpenDataset(std::vector<Stream> streams, DatasetOptions options);

  /// At the newest revisions.
  OpenDataset refreshed() const;
  /// At the versions that another process chose, and which all ranks use if `agreed`.
  /// Throws InvalidArgument for other data.
  OpenDataset at_versions(const std::vector<StreamVersion>& versions, bool agreed) const;
  /// With the seed, the lanes and the order of a checkpoint, and the past that it remembers.
  OpenDataset following(const EpochState& state) const;
  OpenDataset with_world(World world) const;
  OpenDataset with_batches(std::uint64_t batch_size, std::uint64_t replication) const;
  /// With the order that the run has had so far, and the room that all its ranks have agreed on.
  OpenDataset with_choices(std::optional<std::uint64_t> order_version,
                           std::optional<Room> room) const;

  const DatasetOptions& options() const { return *options_; }
  const std::shared_ptr<const DatasetSnapshot>& snapshot() const { return snapshot_; }
  const World& world() const { return world_; }
  const order::Layout& layout() const { return layout_; }
  /// This node's, when the dataset was opened.
  Room room() const { return room_; }

  EpochState start_of(std::uint64_t epoch) const;
  /// The size and the settings of a whole epoch, whatever the run has had. It has no schedule.
  EpochState outline(std::uint64_t epoch) const;
  /// Where to go on from a checkpoint. If its epoch is over, that is the start of the next one
  /// with `move_on`, and else its end. Throws InvalidArgument if it is of other data.
  EpochState resume(EpochState saved, bool move_on = true) const;
  /// Where one of `workers` goes on from its own checkpoint, as if it were the first of them, and
  /// how many samples it must then skip. It never moves on to the next epoch.
  std::pair<EpochState, std::uint64_t> resume_worker(EpochState saved, std::uint64_t workers) const;

  /// The samples that all ranks have in a step of the run of `saved`, each once and not loaded.
  Batch documents(const EpochState& saved, std::uint64_t step) const;

  // Below, `state` must come from start_of() or resume().

  /// This rank's samples from `state` to the end of the epoch.
  std::uint64_t length(const EpochState& state) const;
  /// How far all ranks together have come from `state`, once this one has had `samples`.
  std::uint64_t progress(const EpochState& state, std::uint64_t samples, bool is_finished) const;
  Iteration iterate(const EpochState& state, Worker worker, EpochReader::Output output) const;
  /// See Dataset::dry_run(). The run goes on from `state`.
  std::vector<StreamUse> dry_run(EpochState state, std::optional<std::uint64_t> positions) const;

 private:
  void set_streams(std::vector<OpenStream> streams);
  order::Settings settings(const std::vector<OpenStream>& streams, std::uint64_t epoch) const;
  void choose_windows(order::Settings& settings, const std::vector<OpenStream>& streams) const;
  std::vector<OpenStream> streams_of(const EpochState& state) const;
  /// Whether the snapshot has the samples of `planned`, under the same numbers.
  bool holds(const std::vector<OpenStream>& planned) const;
  void check_streams_of_schedule(const EpochState& state) const;
  /// Why the run of `saved` cannot go on with this packing and schedule, or an empty string.
  std::string misfit(const EpochState& saved) const;
  /// Gives `state` the periods and the skips of the past, and its schedule.
  void continue_run(EpochState& state, std::uint64_t epoch_size, bool begins_epoch) const;
  EpochState resume_schedule(const EpochState& saved, bool move_on) const;
  EpochState resume_from_mosaic(const EpochState& saved) const;
  void warn_of_changes(const EpochState& saved, const std::vector<OpenStream>& streams) const;
  void warn_of_disagreement() const;

  std::shared_ptr<const DatasetOptions> options_;
  World world_;
  order::Layout layout_;
  std::shared_ptr<const DatasetSnapshot> snapshot_;
  struct Warned {
    std::atomic_flag of_disagreement, of_whole_shards, of_shrinking;
  };
  std::shared_ptr<Warned> warned_ = std::make_shared<Warned>();
  Room room_;
  RunChoices choices_;
  std::shared_ptr<const EpochState> past_;  // Null unless the state is remembered.
  std::uint64_t seed_;
  std::optional<std::uint64_t> lanes_;
  std::optional<std::uint64_t> initial_nodes_;
  bool agreed_ = false;
};

}  // namespace mdsio
