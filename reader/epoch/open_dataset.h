// A dataset at one state: its streams, its settings and this process's place in the job. It plans
// epochs and starts iterations, for Dataset and for the Python package.
//
// Immutable and thread-safe. A change gives a new one, which shares all it can with this one.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <mdsio/dataset.h>

#include "reader/epoch/epoch_state.h"
#include "reader/epoch/feed.h"
#include "reader/epoch/snapshot.h"
#include "reader/epoch/world.h"

namespace mdsio {

/// What a feed needs to go through the rest of a plan.
struct Iteration {
  std::shared_ptr<const DatasetSnapshot>
      view;  ///< The dataset's own, unless the plan is of replaced data.
  std::unique_ptr<SampleSource> source;
  FeedOptions feed;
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
  /// At the states that another process chose, and which all ranks use if `agreed`.
  /// Throws InvalidArgument for other data.
  OpenDataset pinned(const std::vector<DatasetVersion>& versions, bool agreed) const;
  /// With the seed and the lanes of a checkpoint.
  OpenDataset following(const EpochState& plan) const;
  OpenDataset in(World world) const;

  const DatasetOptions& options() const { return *options_; }
  const DatasetSnapshot& view() const { return *view_; }
  const std::shared_ptr<const DatasetSnapshot>& shared_view() const { return view_; }
  const World& world() const { return world_; }
  const order::Layout& layout() const { return layout_; }
  ReadCounters counters() const;

  /// The start of an epoch.
  EpochState plan(std::uint64_t epoch) const;
  /// Where to go on from a checkpoint. If its epoch is over, that is the start of the next one
  /// with `move_on`, and else its end. Throws InvalidArgument if it is of other data.
  EpochState resume(EpochState saved, bool move_on = true) const;
  /// This rank's samples in the rest of `plan`.
  std::uint64_t length(const EpochState& plan) const;

  /// `plan` must come from plan() or resume().
  Iteration iterate(const EpochState& plan, Worker worker = {}, BatchOptions batches = {}) const;

 private:
  class Meter;

  void set_streams(std::vector<OpenStream> streams);
  order::Settings settings(const std::vector<OpenStream>& streams, std::uint64_t epoch) const;
  std::vector<OpenStream> streams_of(const EpochState& plan) const;
  EpochState resume_from_mosaic(const EpochState& saved) const;
  void warn_of_changes(const EpochState& saved, const std::vector<OpenStream>& streams) const;
  void warn_of_disagreement() const;

  std::shared_ptr<const DatasetOptions> options_;
  World world_;
  order::Layout layout_;
  std::shared_ptr<const DatasetSnapshot> view_;
  std::shared_ptr<Meter> meter_;
  std::uint64_t seed_;
  std::optional<std::uint64_t> lanes_;
  std::optional<std::uint64_t> initial_nodes_;
  bool agreed_ = false;
};

}  // namespace mdsio
