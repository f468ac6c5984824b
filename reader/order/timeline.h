// The positions of one epoch, through all its legs.
//
// A batching method other than the random one lays the epoch out for one batch size. When a run
// resumes with another, a new leg lays out the draws that are left, so batches keep their make-up
// and nothing is repeated or lost.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "reader/order/schedule.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// Answers for the positions of the last leg. Lanes and draws are those of the first.
/// Not thread-safe.
class Timeline {
 public:
  /// Throws InvalidArgument if a leg begins past the end of the one before it.
  explicit Timeline(const Settings& settings);

  /// The first position of the last leg, and the end of the epoch.
  std::uint64_t origin() const { return origin_; }
  std::uint64_t size() const { return origin_ + schedule_->size(); }
  std::uint64_t grain() const { return schedule_->grain(); }
  std::uint64_t first_lane(std::uint64_t position) const {
    return schedule_->first_lane(position - origin_);
  }

  /// How many draws each lane takes from `stream` in the whole epoch.
  const std::vector<std::uint64_t>& lane_sizes(std::uint32_t stream) const {
    return lane_sizes_[stream];
  }

  /// Overwrites `positions`.
  void locate(std::span<std::uint64_t> positions, std::span<Slot> slots);
  /// The first draw from `stream` at or after `position` in `lane` of the last leg, if any is left.
  std::optional<Slot> upcoming(std::uint32_t stream, std::uint32_t lane,
                               std::uint64_t position) const;

 private:
  using Table = std::vector<std::vector<std::uint64_t>>;  // By stream, then by lane.
  /// Leads from a leg's draws to those of the leg before. What was left of each lane stands end to
  /// end, and the new leg cuts that into lanes anew.
  struct Link {
    Table taken;
    Table old_bounds;
    Table new_bounds;
  };

  Table taken_at(std::uint64_t position) const;
  Slot trace(Slot slot) const;

  std::size_t streams_;
  std::uint32_t lanes_;
  std::uint64_t origin_ = 0;
  std::unique_ptr<Schedule> schedule_;
  Table lane_sizes_;
  Table leg_sizes_;
  std::vector<Link> links_;
};

/// Ends the legs of `settings` with one that fits `layout` from `position` on.
void fit_legs(Settings& settings, const Layout& layout, std::uint64_t position);

}  // namespace mdsio::order
