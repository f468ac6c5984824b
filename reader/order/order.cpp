#include "reader/order/order.h"

#include <algorithm>
#include <numeric>

#include "format/hash.h"

namespace mdsio::order {

Steps::Steps(const Settings& settings, const Layout& layout, std::uint64_t start)
    : rotates_shares_(settings.shuffle && settings.draws.size() > 1 && layout.ranks > 1),
      layout_(layout),
      lanes_(settings.lanes),
      start_(start),
      timeline_(settings),
      deal_(layout, settings.lanes),
      count_(divide_up(timeline_.size() - start, layout.global_batch())) {}

const std::vector<std::uint64_t>& Steps::offsets(std::uint64_t step, std::uint64_t count) {
  constexpr std::uint64_t kStepsPerRotation = 13;  // Prime, so coprime to the usual sizes.
  const std::uint64_t first = begin(step);
  return deal_.offsets(timeline_.first_lane(first), count,
                       rotates_shares_ ? first / layout_.global_batch() / kStepsPerRotation : 0);
}

void Steps::deal(std::uint64_t step, std::vector<std::uint64_t>& positions) {
  const std::uint64_t first = begin(step);
  const std::uint64_t end = timeline_.size();
  const std::uint64_t grain = timeline_.grain();
  const std::uint64_t share = std::min(layout_.batch_size, divide_up(end - first, layout_.ranks));
  if (layout_.ranks == 1) {
    positions.resize(share);
    return std::iota(positions.begin(), positions.end(), first);
  }
  const auto& offsets = this->offsets(step, divide_up(share, grain));
  positions.resize(offsets.size() * grain);
  if (grain == 1) {
    for (std::size_t i = 0; i < offsets.size(); ++i) positions[i] = first + offsets[i];
  } else {
    std::iota(positions.begin(), positions.end(), first + offsets.front() * grain);
  }
  if (positions.back() < end) return;

  if (layout_.exact) {
    std::erase_if(positions, [&](std::uint64_t position) { return position >= end; });
    return;
  }
  // Padding repeats the same lane's positions from a step earlier, so it needs no other shard.
  const std::uint64_t back = divide_up(layout_.global_batch(), lanes_ * grain) * lanes_ * grain;
  const std::uint64_t origin = timeline_.origin();
  for (std::uint64_t& position : positions) {
    if (position < end) continue;
    position =
        position - origin >= back ? position - back : origin + (position - origin) % (end - origin);
  }
}

std::size_t Steps::flag_used_lanes(std::uint64_t step, std::vector<bool>& lanes) {
  const std::uint64_t first = timeline_.first_lane(begin(step));
  const auto& own = offsets(step, layout_.batch_size / timeline_.grain());
  for (const std::uint64_t offset : own) lanes[(first + offset) % lanes_] = true;
  return own.size();
}

std::uint64_t Steps::samples() {
  if (count_ == 0) return 0;
  std::vector<std::uint64_t> last;
  deal(count_ - 1, last);
  return (count_ - 1) * layout_.batch_size + last.size();
}

Order::Order(const Settings& settings, const ShardSizes& sizes, const Layout& layout,
             std::uint64_t start, const ShardBytes& bytes)
    : steps_(settings, layout, start),
      step_(layout.worker),
      workers_(layout.workers),
      streams_in_turn_(!settings.shuffle && settings.batching != Batching::kStratified),
      lane_is_used_(settings.lanes) {
  SampleRef first;
  for (std::uint32_t stream = 0; stream < sizes.size(); ++stream) {
    const std::vector<std::uint64_t>& lane_sizes = steps_.timeline().lane_sizes(stream);
    if (settings.version == 1) {
      draws_.emplace_back(settings, stream, sizes[stream], first, lane_sizes);
    } else {
      run_draws_.emplace_back(settings, stream, sizes[stream], bytes.at(stream), first, lane_sizes);
    }
    first.index = std::accumulate(sizes[stream].begin(), sizes[stream].end(), first.index);
    first.shard += static_cast<std::uint32_t>(sizes[stream].size());
  }
  shard_is_listed_.resize(first.shard);
}

Order::Order(const Settings& settings, const Layout& layout, std::uint64_t start,
             const std::function<StreamPasses::FindItems(const std::string& name)>& find_items)
    : steps_(settings, layout, start),
      step_(layout.worker),
      workers_(layout.workers),
      streams_in_turn_(false),
      scheduled_mix_(std::in_place, settings.schedule.value(), settings.lanes, settings.seed),
      lane_is_used_(settings.lanes) {
  for (const auto& [name, stream] : settings.schedule->streams) {
    const auto cursor = [&, number = scheduled_.size()](std::uint32_t lane,
                                                        std::uint64_t position) {
      return scheduled_mix_->cursor(number, lane, position);
    };
    scheduled_.emplace_back(settings, derive(settings.seed, Use::kSchedule, checksum(name)), stream,
                            cursor, find_items(name));
  }
}

void Order::look_up_scheduled(std::span<SampleRef> refs) {
  for (std::uint64_t& position : positions_) position = steps_.timeline().in_run(position);
  scheduled_mix_->locate(positions_, draw_ids_);
  scheduled_passes_.resize(refs.size());
  for (std::size_t i = 0; i < refs.size(); ++i) {
    const DrawId id = draw_ids_[i];
    std::tie(refs[i], scheduled_passes_[i]) = scheduled_[id.stream].at(id.lane, id.draw);
  }
}

std::uint64_t Order::pass_of(std::size_t i) const {
  const DrawId id = draw_ids_[i];
  return scheduled_mix_ ? scheduled_passes_[i] : run_draws_[id.stream].pass_at(id.lane, id.draw);
}

bool Order::next_batch(std::vector<SampleRef>& refs) {
  if (step_ >= steps_.count()) return false;
  steps_.deal(step_, positions_);
  if (lane_is_used_.size() > 1) steps_.flag_used_lanes(step_, lane_is_used_);
  step_ += workers_;
  draw_ids_.resize(positions_.size());
  const std::size_t first = refs.size();
  refs.resize(first + draw_ids_.size());
  const auto look_up = [&](auto& streams) {
    for (std::size_t i = 0; i < draw_ids_.size(); ++i) {
      refs[first + i] = streams[draw_ids_[i].stream].at(draw_ids_[i].lane, draw_ids_[i].draw);
    }
  };
  if (scheduled_mix_) {
    look_up_scheduled(std::span(refs).subspan(first));
  } else {
    steps_.timeline().locate(positions_, draw_ids_);
    run_draws_.empty() ? look_up(draws_) : look_up(run_draws_);
  }
  samples_since_read_ahead_ += draw_ids_.size();
  return !draw_ids_.empty();
}

ReadAhead Order::read_ahead() {
  if (step_ >= steps_.count()) return {};
  if (samples_since_read_ahead_ < read_ahead_cost_) return read_ahead_;

  // If the lanes do not divide the global batch, a rank needs several steps to use all its lanes.
  std::uint64_t looked_at = 0;
  const std::uint64_t horizon = read_ahead_cost_ == 0 ? lane_is_used_.size() : 1;
  for (std::uint64_t step = step_; step < steps_.count() && looked_at < horizon; step += workers_) {
    looked_at += steps_.flag_used_lanes(step, lane_is_used_);
  }
  read_ahead_ = draws_.empty() ? list_runs() : list_shards();
  read_ahead_cost_ = std::ranges::count(lane_is_used_, true) *
                     (draws_.size() + run_draws_.size() + scheduled_.size());
  samples_since_read_ahead_ = 0;
  return read_ahead_;
}

void Order::list_runs(std::uint32_t lane, Rounds& rounds) {
  const std::uint64_t position = steps_.begin(step_), in_run = steps_.timeline().in_run(position);
  for (std::uint32_t stream = 0; stream < scheduled_.size(); ++stream) {
    if (!scheduled_mix_->has_share(stream, in_run)) continue;
    scheduled_[stream].read_ahead(lane, scheduled_mix_->cursor(stream, lane, in_run), rounds);
  }
  std::size_t round = 0;
  for (std::uint32_t stream = 0; stream < run_draws_.size(); ++stream) {
    const auto id = steps_.timeline().upcoming(stream, lane, position);
    if (!id) continue;
    const Rounds& own = run_draws_[stream].read_ahead(id->lane, id->draw);
    add_rounds(rounds, own, round);
    if (streams_in_turn_) round += own.size();
    if (round > RunDraws::kRoundsAheadInOrder) break;
  }
}

ReadAhead Order::list_runs() {
  Rounds by_round(1);
  for (std::uint32_t lane = 0; lane < lane_is_used_.size(); ++lane) {
    if (lane_is_used_[lane]) list_runs(lane, by_round);
  }
  ReadAhead read_ahead{.current = std::move(by_round.front())};
  for (const auto& runs : std::span(by_round).subspan(1)) {
    read_ahead.next.insert(read_ahead.next.end(), runs.begin(), runs.end());
  }
  return read_ahead;
}

ReadAhead Order::list_shards() {
  ReadAhead read_ahead;
  for (std::uint32_t lane = 0; lane < lane_is_used_.size(); ++lane) {
    if (lane_is_used_[lane]) list_shards(lane, read_ahead);
  }
  const auto was_listed = [&](const ShardRange& range) {
    const bool listed = shard_is_listed_[range.shard];
    shard_is_listed_[range.shard] = true;
    return listed;
  };
  std::erase_if(read_ahead.current, was_listed);
  std::erase_if(read_ahead.next, was_listed);
  for (const auto* list : {&read_ahead.current, &read_ahead.next}) {
    for (const ShardRange& range : *list) shard_is_listed_[range.shard] = false;
  }
  return read_ahead;
}

void Order::list_shards(std::uint32_t lane, ReadAhead& read_ahead) {
  const std::size_t next_before = read_ahead.next.size();
  bool begun = false;
  for (std::uint32_t stream = 0; stream < draws_.size(); ++stream) {
    const std::optional<DrawId> id = steps_.timeline().upcoming(stream, lane, steps_.begin(step_));
    if (!id) continue;
    if (streams_in_turn_ && begun) {
      ReadAhead later;
      draws_[stream].read_ahead(id->lane, id->draw, later);
      read_ahead.next.insert(read_ahead.next.end(), later.current.begin(), later.current.end());
    } else {
      draws_[stream].read_ahead(id->lane, id->draw, read_ahead);
    }
    begun = true;
    if (streams_in_turn_ && read_ahead.next.size() > next_before) return;
  }
}

}  // namespace mdsio::order
