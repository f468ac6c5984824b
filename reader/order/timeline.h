// The positions of one epoch, across all its legs.
//
// Every batching method but the random one lays the epoch out for one batch size. When training
// resumes with another size, a new leg lays out the remaining draws, so batches keep their
// composition and nothing is repeated or lost.
//
// Skipped positions are not counted, so an epoch that has any is shorter.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "reader/order/interleaving.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// Takes positions of the last leg, and returns lanes and draws as the first leg numbers them.
/// Not thread-safe.
class Timeline {
 public:
  /// Throws InvalidArgument if a leg begins past the end of the one before it, or if there are both
  /// legs and skips. With a schedule, locate() and what follows it do not apply.
  explicit Timeline(const Settings& settings);

  /// The first position of the last leg, and the end of the epoch.
  std::uint64_t origin() const { return origin_; }
  std::uint64_t size() const { return origin_ + interleaving_->size() - skipped_; }
  std::uint64_t grain() const { return interleaving_->grain(); }
  std::uint64_t first_lane(std::uint64_t position) const {
    return interleaving_->first_lane(in_run(position) - origin_);
  }
  /// What `position` would be if none were skipped. With a schedule, it is counted from the start
  /// of the run.
  std::uint64_t in_run(std::uint64_t position) const {
    for (const Skip& skip : skips_) position += position >= skip.begin ? skip.end - skip.begin : 0;
    return start_in_run_ + position;
  }

  /// How many draws each lane takes from `stream` in the whole epoch.
  const std::vector<std::uint64_t>& lane_sizes(std::uint32_t stream) const {
    return lane_sizes_[stream];
  }

  /// Overwrites `positions`.
  void locate(std::span<std::uint64_t> positions, std::span<DrawId> ids);
  /// The first draw from `stream` at or after `position` in `lane` of the last leg, if any is left.
  std::optional<DrawId> upcoming(std::uint32_t stream, std::uint32_t lane,
                                 std::uint64_t position) const;

 private:
  using Table = std::vector<std::vector<std::uint64_t>>;  // By stream, then by lane.
  /// Maps a leg's draws to those of the leg before. The remaining draws of the old lanes are laid
  /// end to end, and cut into the new leg's lanes.
  struct Link {
    Table taken;
    Table old_bounds;
    Table new_bounds;
  };

  Table taken_at(std::uint64_t position) const;
  DrawId trace(DrawId id) const;

  std::size_t streams_;
  std::uint32_t lanes_;
  std::uint64_t origin_ = 0;
  std::unique_ptr<Interleaving> interleaving_;
  Table lane_sizes_;
  Table leg_sizes_;
  std::vector<Link> links_;
  std::vector<Skip> skips_;  // Of this epoch.
  std::uint64_t skipped_ = 0, start_in_run_ = 0;
};

/// Makes the last leg of `settings` fit `layout` from `position` on, adding a leg if needed.
void fit_legs(Settings& settings, const Layout& layout, std::uint64_t position);

}  // namespace mdsio::order
