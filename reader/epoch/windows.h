// Chooses an epoch's order and its windows, and says how much of a node they take.
//
// Every rank must choose the same, so a choice depends only on the options, on the streams'
// versions, and on a Room that all ranks have agreed on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reader/cache/footprint.h"
#include "reader/epoch/open_stream.h"
#include "reader/order/settings.h"

namespace mdsio {

/// What a run keeps from epoch to epoch, besides its options.
struct RunChoices {
  std::optional<std::uint64_t> order_version;
  /// What windows shrink to fit. Without one, they fit only `cache_limit`.
  std::optional<Room> room;
  /// Those of a checkpoint. They hold for as long as the draws and the units are the same.
  std::vector<std::uint64_t> draws;
  std::vector<order::Window> windows;
};

/// What the user should hear of a choice. Empty where there is nothing to say.
struct WindowWarnings {
  std::string whole_shards, shrunk;
};

/// Throws InvalidArgument that says what to change.
void check_order_options(const DatasetOptions& options);

/// Sets the version, the block size and the windows of `settings`. A node reads `lanes` of its
/// lanes. May ask the stores how the shards are stored.
WindowWarnings choose_windows(order::Settings& settings, const std::vector<OpenStream>& streams,
                              const DatasetOptions& options, const RunChoices& choices,
                              std::uint64_t lanes);

/// What a node that reads `lanes` of the lanes has to hold.
Footprint footprint_of(const order::Settings& settings, const std::vector<OpenStream>& streams,
                       std::uint64_t lanes);

}  // namespace mdsio
