// Maps each position of a scheduled run to a stream, a lane and a draw.
//
// The run is cut into phases wherever a stage begins or a stream grows. All phases share one
// rotation, and differ only in the streams' parts of its circle. A lane's cursor in a stream is the
// number of draws that it has taken from it, in all phases so far.
//
// Streams are numbered in the order of their names. Not thread-safe.
#pragma once

#include <algorithm>

#include "reader/order/mix.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// The last of `changes` that begins at or before `position`.
template <class Change>
const Change& in_force(const std::vector<Change>& changes, std::uint64_t position) {
  return *std::prev(std::ranges::upper_bound(changes, position, {}, &Change::from));
}

class ScheduledMix {
 public:
  ScheduledMix(const Schedule& schedule, std::uint32_t lanes, std::uint64_t seed);

  /// The draws are cursors.
  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids);
  std::uint64_t cursor(std::uint32_t stream, std::uint32_t lane, std::uint64_t position) const;
  /// That of all lanes together.
  std::uint64_t cursor(std::uint32_t stream, std::uint64_t position) const;
  bool has_share(std::uint32_t stream, std::uint64_t position) const {
    return phases_[part_at(starts_, position)].points[stream] > 0;
  }

 private:
  struct Phase {
    std::vector<std::uint64_t> points, bounds;  // The streams' parts of the circle.
    /// By stream and lane: the cursor, less what this phase would have taken had it begun at 0.
    std::vector<std::uint64_t> offsets;
  };

  std::uint64_t taken(const Phase& phase, std::uint32_t stream, std::uint32_t lane,
                      std::uint64_t position) const;

  std::uint32_t lanes_;
  Rotation rotation_;
  std::vector<std::uint64_t> starts_;  // The bounds of the phases.
  std::vector<Phase> phases_;
  std::optional<Mix> mix_;
  std::size_t mixed_phase_ = 0;
};

}  // namespace mdsio::order
