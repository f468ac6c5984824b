#include "reader/order/timeline.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <mdsio/error.h>

namespace mdsio::order {

Timeline::Timeline(const Settings& settings)
    : streams_(settings.schedule ? 1 : settings.draws.size()),
      lanes_(settings.lanes),
      interleaving_(Interleaving::create(
          settings, settings.schedule ? std::vector{settings.total_draws()} : settings.draws,
          settings.legs.empty() ? 1 : settings.legs.front().group)),
      lane_sizes_(taken_at(interleaving_->size())),
      leg_sizes_(lane_sizes_),
      start_in_run_(settings.schedule ? settings.schedule->begin : 0) {
  for (Skip skip : settings.skips) {
    skip.end = std::min(skip.end, interleaving_->size());
    if (skip.epoch != settings.epoch || skip.begin >= skip.end) continue;
    if (settings.batching != Batching::kRandom) {
      throw InvalidArgument("steps can be skipped only with the batching method \"random\"");
    }
    skips_.push_back(skip);
    skipped_ += skip.end - skip.begin;
  }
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
    interleaving_ = Interleaving::create(settings, counts, leg.group);
    leg_sizes_ = taken_at(interleaving_->size());
    for (const auto& sizes : leg_sizes_) link.new_bounds.push_back(bounds_of(sizes));
  }
}

Timeline::Table Timeline::taken_at(std::uint64_t position) const {
  Table table(streams_, std::vector<std::uint64_t>(lanes_));
  for (std::uint32_t stream = 0; stream < streams_; ++stream) {
    for (std::uint32_t lane = 0; lane < lanes_; ++lane) {
      table[stream][lane] = interleaving_->taken(stream, lane, position);
    }
  }
  return table;
}

DrawId Timeline::trace(DrawId id) const {
  for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
    const std::vector<std::uint64_t>& bounds = link->old_bounds[id.stream];
    const std::uint64_t tape_offset = link->new_bounds[id.stream][id.lane] + id.draw;
    id.lane = part_at(bounds, tape_offset);
    id.draw = link->taken[id.stream][id.lane] + tape_offset - bounds[id.lane];
  }
  return id;
}

void Timeline::locate(std::span<std::uint64_t> positions, std::span<DrawId> ids) {
  if (!skips_.empty()) {
    for (std::uint64_t& position : positions) position = in_run(position);
  }
  if (links_.empty()) return interleaving_->locate(positions, ids);
  for (std::uint64_t& position : positions) position -= origin_;
  interleaving_->locate(positions, ids);
  for (DrawId& id : ids) id = trace(id);
}

std::optional<DrawId> Timeline::upcoming(std::uint32_t stream, std::uint32_t lane,
                                         std::uint64_t position) const {
  const std::uint64_t draw = interleaving_->taken(stream, lane, in_run(position) - origin_);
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
