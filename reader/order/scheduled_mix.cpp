#include "reader/order/scheduled_mix.h"

#include <set>

#include "reader/order/interleaving.h"
#include "reader/order/keyed.h"

namespace mdsio::order {
namespace {

// A stream with more padding needs more rows for its share of the tokens.
std::vector<std::uint64_t> points_at(const Schedule& schedule, std::uint64_t position) {
  const auto& shares = in_force(schedule.stages, position).shares;
  std::vector<std::uint64_t> weights;
  for (const auto& [name, stream] : schedule.streams) {
    const StreamSize& size = in_force(stream.sizes, position);
    const auto share = shares.find(name);
    weights.push_back(share == shares.end() ? 0
                                            : scale(share->second * schedule.item_tokens,
                                                    size.items, 0, size.tokens));
  }
  return apportion(Schedule::kAllShares, weights);
}

}  // namespace

ScheduledMix::ScheduledMix(const Schedule& schedule, std::uint32_t lanes, std::uint64_t seed)
    : lanes_(lanes), rotation_(Schedule::kAllShares, lanes, derive(seed, Use::kSchedule)) {
  std::set<std::uint64_t> starts{UINT64_MAX};
  for (const Schedule::Stage& stage : schedule.stages) starts.insert(stage.from);
  for (const auto& [name, stream] : schedule.streams) {
    for (const StreamSize& size : stream.sizes) starts.insert(size.from);
  }
  starts_.assign(starts.begin(), starts.end());
  for (const std::uint64_t start : std::span(starts_).first(starts_.size() - 1)) {
    Phase phase{.points = points_at(schedule, start)};
    phase.bounds = bounds_of(phase.points);
    for (std::uint32_t stream = 0; stream < phase.points.size(); ++stream) {
      for (std::uint32_t lane = 0; lane < lanes; ++lane) {
        phase.offsets.push_back(start == 0 ? 0
                                           : phases_.back().offsets[phase.offsets.size()] +
                                                 taken(phases_.back(), stream, lane, start) -
                                                 taken(phase, stream, lane, start));
      }
    }
    phases_.push_back(std::move(phase));
  }
}

std::uint64_t ScheduledMix::taken(const Phase& phase, std::uint32_t stream, std::uint32_t lane,
                                  std::uint64_t position) const {
  if (phase.points[stream] == 0) return 0;
  return rotation_.count(lane, in_lane(position, lane, lanes_), phase.bounds[stream],
                         phase.bounds[stream + 1]);
}

std::uint64_t ScheduledMix::cursor(std::uint32_t stream, std::uint32_t lane,
                                   std::uint64_t position) const {
  const Phase& phase = phases_[part_at(starts_, position)];
  return phase.offsets[std::size_t{stream} * lanes_ + lane] + taken(phase, stream, lane, position);
}

std::uint64_t ScheduledMix::cursor(std::uint32_t stream, std::uint64_t position) const {
  std::uint64_t sum = 0;
  for (std::uint32_t lane = 0; lane < lanes_; ++lane) sum += cursor(stream, lane, position);
  return sum;
}

void ScheduledMix::locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) {
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::size_t phase = part_at(starts_, positions[i]);
    if (!mix_ || phase != mixed_phase_) mix_.emplace(phases_[phase].points, lanes_, rotation_);
    mixed_phase_ = phase;
    ids[i] = mix_->at(positions[i]);
    ids[i].draw += phases_[phase].offsets[std::size_t{ids[i].stream} * lanes_ + ids[i].lane];
  }
}

}  // namespace mdsio::order
