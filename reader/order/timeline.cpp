#include "reader/order/timeline.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include <mdsio/error.h>

namespace mdsio::order {

Timeline::Timeline(const Settings& settings)
    : streams_(settings.draws.size()),
      lanes_(settings.lanes),
      schedule_(Schedule::create(settings, settings.draws,
                                 settings.legs.empty() ? 1 : settings.legs.front().group)),
      lane_sizes_(taken_at(schedule_->size())),
      leg_sizes_(lane_sizes_) {
  for (std::size_t i = 1; i < settings.legs.size(); ++i) {
    const Leg& leg = settings.legs[i];
    if (leg.origin > size()) {
      throw InvalidArgument("the checkpoint is damaged: a change of batch size lies past its end");
    }
    Link& link = links_.emplace_back();
    link.taken = taken_at(leg.origin - origin_);
    std::vector<std::uint64_t> counts;
    for (std::size_t stream = 0; stream < streams_; ++stream) {
      std::vector<std::uint64_t> left(lanes_);
      std::ranges::transform(leg_sizes_[stream], link.taken[stream], left.begin(), std::minus());
      counts.push_back(link.old_bounds.emplace_back(bounds_of(left)).back());
    }
    origin_ = leg.origin;
    schedule_ = Schedule::create(settings, counts, leg.group);
    leg_sizes_ = taken_at(schedule_->size());
    for (const auto& sizes : leg_sizes_) link.new_bounds.push_back(bounds_of(sizes));
  }
}

Timeline::Table Timeline::taken_at(std::uint64_t position) const {
  Table table(streams_, std::vector<std::uint64_t>(lanes_));
  for (std::uint32_t stream = 0; stream < streams_; ++stream) {
    for (std::uint32_t lane = 0; lane < lanes_; ++lane) {
      table[stream][lane] = schedule_->taken(stream, lane, position);
    }
  }
  return table;
}

Slot Timeline::trace(Slot slot) const {
  for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
    const std::vector<std::uint64_t>& bounds = link->old_bounds[slot.stream];
    const std::uint64_t spot = link->new_bounds[slot.stream][slot.lane] + slot.draw;
    slot.lane = part_at(bounds, spot);
    slot.draw = link->taken[slot.stream][slot.lane] + spot - bounds[slot.lane];
  }
  return slot;
}

void Timeline::locate(std::span<std::uint64_t> positions, std::span<Slot> slots) {
  if (links_.empty()) return schedule_->locate(positions, slots);
  for (std::uint64_t& position : positions) position -= origin_;
  schedule_->locate(positions, slots);
  for (Slot& slot : slots) slot = trace(slot);
}

std::optional<Slot> Timeline::upcoming(std::uint32_t stream, std::uint32_t lane,
                                       std::uint64_t position) const {
  const std::uint64_t draw = schedule_->taken(stream, lane, position - origin_);
  if (draw == leg_sizes_[stream][lane]) return std::nullopt;
  return trace({stream, lane, draw});
}

void fit_legs(Settings& settings, const Layout& layout, std::uint64_t position) {
  if (settings.batching == Batching::kRandom) return;
  const std::uint64_t group =
      settings.batching == Batching::kDevicePerStream ? layout.batch_size : layout.global_batch();
  std::vector<Leg>& legs = settings.legs;
  while (!legs.empty() && legs.back().origin >= position) legs.pop_back();
  const bool fits =
      !legs.empty() && legs.back().group == group && (position - legs.back().origin) % group == 0;
  if (!fits) legs.push_back({position, group});
}

}  // namespace mdsio::order
