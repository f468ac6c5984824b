// Decides which epoch the next iteration reads, and from where, for a dataset that counts its own
// epochs. A plain value, which the processes of one rank share in its JSON form.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reader/epoch/open_dataset.h"

namespace mdsio {

class EpochTracker {
 public:
  /// Other keys are ignored. Python's pickled datasets hold this form, so it must stay readable.
  static EpochTracker from_json(std::string_view text);
  std::string to_json() const;

  /// Makes the next iteration resume from `checkpoint`.
  void load(const EpochState& checkpoint);
  /// Chooses the epoch of the next iteration. A loaded checkpoint of that epoch stays.
  void set_epoch(std::uint64_t epoch);
  /// Says that the workers go on from checkpoints of their own, in the epoch of this one.
  void follow(EpochState checkpoint);
  /// Says that one of them has begun there.
  void begin_at(const EpochState& state);
  /// The last checkpoint that was loaded, or the last epoch that is remembered. Later epochs depend
  /// on it, so the `dataset` of the calls below must be OpenDataset::following() it.
  const std::optional<EpochState>& followed() const { return followed_; }

  /// Starts an iteration for one of its `workers`, which all give the same `name`. The first takes
  /// the next epoch, and the others get the same state, so no worker waits for another.
  EpochState begin(const OpenDataset& dataset, const std::string& name, std::uint64_t workers);
  /// Where the next iteration will begin. A loaded checkpoint is as yet unchecked.
  EpochState upcoming(const OpenDataset& dataset) const;
  /// Where the last iteration began; or upcoming(), after load() or set_epoch().
  EpochState current(const OpenDataset& dataset) const;

 private:
  struct OpenIteration {
    std::string name;
    EpochState state;
    std::uint64_t absent_workers = 0;
  };

  std::optional<EpochState> followed_, loaded_, current_;
  bool move_on_ = true;  // Whether a loaded checkpoint at the end of its epoch leads to the next.
  std::uint64_t next_epoch_ = 0;
  std::vector<OpenIteration> iterations_;  // The oldest first.
};

}  // namespace mdsio
