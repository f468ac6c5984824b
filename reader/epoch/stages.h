// From a user's schedule to the stages of the order, and what they ask of each stream. No I/O.
#pragma once

#include <mdsio/dataset.h>

#include "reader/epoch/epoch_state.h"
#include "reader/epoch/open_stream.h"

namespace mdsio {

using Stages = std::vector<order::Schedule::Stage>;

/// Throws InvalidArgument that says what to change.
void check_schedule(const std::vector<Stream>& streams, const DatasetOptions& options);

/// Null if none has the name.
const OpenStream* find_named(const std::vector<OpenStream>& streams, const std::string& name);
/// Says which stream is missing for the stages that end after `position`. Nothing if none is.
std::optional<std::string> missing_stream(const std::vector<Stage>& schedule,
                                          const std::vector<OpenStream>& streams,
                                          std::uint64_t position);

/// Those of `schedule` that begin before `end`. Up to `agreed` they must be those of `past`, or
/// this throws InvalidArgument.
Stages stages_of(const std::vector<Stage>& schedule, std::uint64_t end, const Stages& past,
                 std::uint64_t agreed);

/// The size of an epoch, split about as the first stage splits it. Throws InvalidArgument.
std::vector<std::uint64_t> outline_draws(const std::vector<OpenStream>& streams,
                                         const DatasetOptions& options);

/// What each stage takes of each stream in the first `positions` of the run.
std::vector<StreamUse> scheduled_use(const order::Settings& settings, std::uint64_t positions);

}  // namespace mdsio
