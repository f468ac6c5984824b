// The state of an epoch, and its JSON form, the checkpoint. Plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reader/epoch/step_count.h"
#include "reader/epoch/stream_version.h"
#include "reader/order/settings.h"

namespace mdsio {

/// The samples that a stream had when an epoch began.
struct StreamState {
  StreamVersion version;
  std::string subset;                  ///< A hash of the stream's `indices`, where it has any.
  std::uint64_t rows = 0, tokens = 0;  ///< With packing.

  bool operator==(const StreamState&) const = default;
};

/// Makes a state that of one worker of one rank, whose next batch is in the step at the position.
struct WorkerState {
  std::uint64_t workers = 1, ranks = 1, batch_size = 1;
  std::uint64_t skip = 0;    ///< The samples of that batch that it has had.
  bool is_finished = false;  ///< Whether it has been told that the epoch is over.

  [[noreturn]] void refuse_other_layout() const;
};

/// All that decides the rest of an epoch.
struct EpochState {
  order::Settings order;
  std::uint64_t position = 0;
  std::uint64_t initial_nodes = 1;  ///< Unused here; kept for code that was written for Mosaic.
  std::vector<StreamState> streams;
  /// The epoch that `order` was made for. A trainer may edit `order.epoch` to go to another one.
  std::uint64_t planned_epoch = 0;
  std::optional<WorkerState> worker;

  std::string packing{};  ///< What describe_rows() gives, or empty.
  /// For each stream of the schedule, the data of its last size. The dataset need not have all.
  std::map<std::string, StreamState> sources{};
  /// Only a run with packing or a schedule has any, and only with random batches.
  std::vector<Period> periods{};
  /// The epochs before this one had other data or settings, which the state does not tell.
  std::uint64_t known_from = 0;

  /// Whether the epochs that follow depend on this one.
  bool is_remembered() const { return !periods.empty(); }
  /// Throws InvalidArgument if it has no periods, as do the next two.
  StepCount steps() const;
  /// The steps that the run has had.
  std::uint64_t step() const { return steps().step_at(order.epoch, position); }
  /// For a run that leaves out the steps with these `numbers`. They must lie ahead.
  EpochState skipping(std::span<const std::uint64_t> numbers) const;

  /// Without `worker`. Throws InvalidArgument if the other workers or ranks may stand elsewhere.
  EpochState for_any_layout() const;
  /// After all ranks together have had `samples` more; or so many in all, with `from_beginning`.
  EpochState advanced(std::uint64_t samples, bool from_beginning = false) const {
    EpochState state = *this;
    state.position = samples + (from_beginning ? 0 : position);
    return state;
  }
  /// Mosaic's checkpoints have only the epoch, the position, the seed and perhaps the lanes, which
  /// are otherwise 0.
  bool is_from_mosaic() const { return streams.empty(); }
};

/// The keys are the same in every state, because some checkpoint libraries load only the keys that
/// a fresh state has. All that varies in length is text under one key. Version 1 had lists there.
std::string checkpoint_to_json(const EpochState& state);
/// Throws InvalidArgument that names the wrong key.
EpochState checkpoint_from_json(std::string_view text);

/// These throw InvalidArgument that lists the names.
Sampling parse_sampling(std::string_view name);
Batching parse_batching(std::string_view name);

}  // namespace mdsio
