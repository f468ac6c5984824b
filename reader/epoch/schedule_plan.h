// Works out the schedule of an epoch from the dataset's, and from what the run has had so far.
//
// A stream's new data joins the run where an epoch begins, or at once if the stream names its
// revision. So an append alone changes no batch of a resumed epoch.
#pragma once

#include <functional>
#include <variant>

#include "reader/epoch/stages.h"

namespace mdsio {

struct SchedulePlan {
  const DatasetOptions& options;
  const std::vector<OpenStream>& streams;
  /// A state with a schedule, or null.
  const EpochState* past = nullptr;
  bool begins_epoch = true;
  /// Gives the windows of the streams for an epoch with these draws.
  std::function<std::vector<order::Window>(const std::vector<OpenStream>&,
                                           std::vector<std::uint64_t>)>
      choose_windows;

  /// Sets the schedule, the streams, the draws and the windows of `state`, which must have its
  /// position and its periods. May read from the stores. Throws InvalidArgument.
  void apply_to(EpochState& state) const;
};

/// What a checkpoint keeps of `stream`.
StreamState state_of(const OpenStream& stream);
/// `stream` with the data of `state`, or the reason why it cannot have them.
std::variant<OpenStream, std::string> reopen(const OpenStream& stream, const StreamState& state);

}  // namespace mdsio
