#include "reader/order/run_draws.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "reader/order/allot.h"
#include "reader/order/mix.h"
#include "reader/order/wide_vectors.h"

namespace mdsio::order {
namespace {

/// A fixed choice is made of stretches of a few runs, which are cheap to fetch, unless that would
/// leave too few of them to stand for the whole stream.
constexpr std::uint64_t kRunsInStretch = 4, kFewestStretches = 1024;

/// Some of a portion's samples. However few they are, reading them costs a run.
Portion part_of(Portion portion, std::uint64_t skip, std::uint64_t samples, std::uint64_t unit) {
  portion.bytes =
      std::max(scale(portion.bytes, samples, 0, portion.samples), std::min(portion.bytes, unit));
  portion.bytes = std::max(portion.bytes, samples);
  portion.first += skip;
  portion.samples = samples;
  return portion;
}

/// Stretches of `shards` with `count` samples in all. With `splits`, a shard may give several.
std::vector<Portion> choose(const std::vector<Portion>& shards, std::uint64_t count,
                            std::uint64_t granularity, std::uint64_t unit, bool splits,
                            std::uint64_t key) {
  std::vector<std::uint32_t> sizes;
  std::uint64_t samples = 0, bytes = 0;
  for (const Portion& shard : shards) {
    sizes.push_back(shard.samples);
    samples += shard.samples;
    bytes += shard.bytes;
  }
  const std::uint64_t stretch =
      std::min(scale(kRunsInStretch * unit, samples, 0, bytes), count / kFewestStretches);
  const auto allotted = allot(sizes, samples, count, std::max(granularity, stretch), key);
  const std::uint64_t longest = std::max(granularity, divide_up(count, kFewestStretches));
  std::vector<Portion> chosen;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (allotted[i] == 0) continue;
    const std::uint64_t stretches = splits ? divide_up(allotted[i], longest) : 1;
    const std::uint64_t unused = sizes[i] - allotted[i];
    // Each stretch lies somewhere in its own part of the shard.
    for (std::uint64_t j = 0; j < stretches; ++j) {
      const auto before = [&](std::uint64_t all) { return all * j / stretches; };
      const auto own = [&](std::uint64_t all) { return all * (j + 1) / stretches - before(all); };
      const std::uint64_t gap = below(derive(key, Use::kWithinShard, i, j), own(unused) + 1);
      chosen.push_back(
          part_of(shards[i], before(allotted[i]) + before(unused) + gap, own(allotted[i]), unit));
    }
  }
  return chosen;
}

SampleRef sample_of(const RunShare& share, std::uint64_t in_run) {
  const auto sample = static_cast<std::uint32_t>(share.run.begin + in_run);
  return {share.shard_start + sample, share.run.shard, sample};
}

}  // namespace

RunDraws::RunDraws(const Settings& settings, std::uint32_t stream,
                   const std::vector<std::uint32_t>& sizes, const std::vector<std::uint64_t>& bytes,
                   SampleRef first, const std::vector<std::uint64_t>& lane_sizes)
    : shuffle_(settings.shuffle),
      key_(derive(settings.seed, Use::kStream, stream)),
      first_shard_(first.shard),
      window_{settings.windows[stream].unit, settings.windows[stream].bytes / settings.lanes},
      demand_(bounds_of(lane_sizes)),
      lanes_(lane_sizes.size()) {
  std::uint64_t draws = settings.draws[stream];
  if (draws == 0) return;
  const auto starts = bounds_of({sizes.begin(), sizes.end()});
  const std::optional<std::uint64_t> tape_key = derive(key_, Use::kShardsToLanes);
  std::vector<Portion> shards;
  for (const std::uint32_t shard : arrange(sizes, shuffle_ ? tape_key : std::nullopt)) {
    shards.push_back({.shard_start = first.index + starts[shard],
                      .shard = first.shard + shard,
                      .samples = sizes[shard],
                      .bytes = std::max<std::uint64_t>(bytes[shard], sizes[shard])});
  }
  whole_ = cut(shards);
  const std::uint64_t samples = whole_.samples;
  if (shuffle_ && settings.sampling == Sampling::kBalanced) {
    const Wide before = Wide{settings.epoch} * draws;
    first_pass_ = static_cast<std::uint64_t>(before / samples);
    cursor_ = static_cast<std::uint64_t>(before % samples);
  } else {
    first_pass_ = settings.epoch * divide_up(draws, samples);
    chosen_pass_ = draws / samples;
    // A shard that is fetched whole must not belong to two places.
    const bool splits = !shuffle_ || window_.unit != kWholeShards;
    chosen_ = cut(choose(shards, draws % samples, settings.granularity, window_.unit, splits,
                         derive(key_, Use::kAllotment)));
    draws -= chosen_.samples;
  }
  const std::uint64_t end = cursor_ + draws, parts = lanes_.size();
  supply_.push_back(0);
  for (std::uint64_t part = 0; part < parts; ++part) {
    supply_.push_back(supply_.back() + end / samples * in_lane(samples, part, parts) +
                      in_lane(end % samples, part, parts) - in_lane(cursor_, part, parts) +
                      in_lane(chosen_.samples, part, parts));
  }
}

RunDraws::Tape RunDraws::cut(const std::vector<Portion>& portions) const {
  Tape tape;
  for (const Portion& portion : portions) tape.samples += portion.samples;
  auto portion = portions.begin();
  std::uint64_t skip = 0;
  for (std::size_t part = 0; part < lanes_.size(); ++part) {
    for (std::uint64_t open = in_lane(tape.samples, part, lanes_.size()); open > 0;) {
      const std::uint64_t samples = std::min(open, portion->samples - skip);
      tape.portions.push_back(part_of(*portion, skip, samples, window_.unit));
      open -= samples;
      skip = (skip + samples) % portion->samples;
      if (skip == 0) ++portion;
    }
    tape.parts.push_back(tape.portions.size());
  }
  return tape;
}

RunDraws::Lane& RunDraws::lane_state(std::uint32_t lane) {
  if (!lanes_[lane]) lanes_[lane] = std::make_unique<Lane>();
  return *lanes_[lane];
}

RunDraws::Round& RunDraws::round_at(Lane& lane, std::uint64_t draw) const {
  auto& [last, other] = lane.rounds;
  if (last.holds(draw)) return last;
  std::swap(last, other);
  if (last.holds(draw)) return last;
  // Going on from the nearer one saves building a Pass, and often a search.
  if (other.pass && draw - other.end < draw - last.end) last = other;
  move_to(last, draw);
  return last;
}

void RunDraws::fill(Round& round, std::uint64_t number, std::uint64_t taken_before) const {
  round.number = number;
  round.taken_before = taken_before;
  round.pass->list(number, round.shares);
  round.bounds.resize(1);
  round.within_runs.clear();
  for (const RunShare& share : round.shares) {
    const ShardRange& run = share.run;
    round.bounds.push_back(round.bounds.back() + share.count);
    round.within_runs.emplace_back(
        run.end - run.begin,
        derive(round.pass_key, Use::kRun, run.shard - first_shard_, run.begin));
  }
}

void RunDraws::move_to(Round& round, std::uint64_t draw) const {
  const std::uint64_t parts = lanes_.size();
  const std::uint32_t part = part_at(supply_, draw);
  const std::uint64_t pass_size = in_lane(whole_.samples, part, parts);
  const std::uint64_t from_pass = draw - supply_[part] + in_lane(cursor_, part, parts);
  const std::uint64_t pass = from_pass / pass_size, offset = from_pass % pass_size;

  const std::uint64_t pass_key = derive(key_, Use::kPass, first_pass_ + pass, part);
  if (!round.pass || pass_key != round.pass_key) {
    const Tape& tape = pass == chosen_pass_ ? chosen_ : whole_;
    const std::span portions(&tape.portions[tape.parts[part]],
                             tape.parts[part + 1] - tape.parts[part]);
    round.pass = std::make_shared<const Pass>(portions, window_,
                                              shuffle_ ? std::optional(pass_key) : std::nullopt);
    round.pass_key = pass_key;
    fill(round, 0, 0);
  } else if (const std::uint64_t taken = round.taken_before + round.bounds.back();
             offset >= taken) {
    fill(round, round.number + 1, taken);
  }
  if (offset - round.taken_before >= round.bounds.back()) {
    const std::uint64_t number = round.pass->round_of(offset);
    fill(round, number, round.pass->taken_before(number));
  }
  const std::uint64_t size = round.bounds.back(), within = offset - round.taken_before;
  round.begin = draw - std::min(within, draw - supply_[part]);
  round.end = std::min(draw + size - within, supply_[part + 1]);
  round.skip = within - (draw - round.begin);
  round.permutation = {size, derive(pass_key, Use::kRound, round.number)};
}

/// The share that fills `draw`, and which of its samples does.
std::pair<std::size_t, std::uint64_t> RunDraws::locate(const Round& round,
                                                       std::uint64_t draw) const {
  std::uint64_t slot = draw - round.begin + round.skip;
  if (shuffle_) slot = round.permutation(slot);
  const std::size_t share = part_at(round.bounds, slot);
  return {share, slot - round.bounds[share]};
}

// Stage by stage, so that the processor overlaps the draws.
MDSIO_WIDE_VECTORS void RunDraws::look_up(const Round& round, std::uint64_t draw,
                                          std::array<SampleRef, kAtOnce>& samples) const {
  std::array<std::uint64_t, kAtOnce> slots{}, shares{};
  std::iota(slots.begin(), slots.end(), draw - round.begin + round.skip);
  if (shuffle_) round.permutation.apply(slots);
  // As part_at().
  for (std::size_t length = round.shares.size(); length > 1; length -= length / 2) {
    for (std::size_t i = 0; i < kAtOnce; ++i) {
      shares[i] += (round.bounds[shares[i] + length / 2] <= slots[i]) * (length / 2);
    }
  }
  std::array<const Permutation*, kAtOnce> within_runs{};
  for (std::size_t i = 0; i < kAtOnce; ++i) {
    slots[i] += round.shares[shares[i]].skip - round.bounds[shares[i]];
    within_runs[i] = &round.within_runs[shares[i]];
  }
  if (shuffle_) Permutation::apply_each(within_runs, slots);
  for (std::size_t i = 0; i < kAtOnce; ++i)
    samples[i] = sample_of(round.shares[shares[i]], slots[i]);
}

SampleRef RunDraws::at(std::uint32_t lane_number, std::uint64_t draw) {
  draw += demand_[lane_number];
  Lane& lane = lane_state(lane_number);
  lane.in_a_row = draw == lane.last_draw + 1 ? lane.in_a_row + 1 : 0;
  lane.last_draw = draw;
  if (draw < lane.known_end && draw + kAtOnce >= lane.known_end) {
    return lane.known[draw + kAtOnce - lane.known_end];
  }
  const Round& round = round_at(lane, draw);
  // A worker that has only a few draws in a row would throw most of them away.
  if (lane.in_a_row >= kAtOnce / 2 && round.end - draw >= kAtOnce) {
    look_up(round, draw, lane.known);
    lane.known_end = draw + kAtOnce;
    return lane.known[0];
  }
  const auto [number, slot] = locate(round, draw);
  const std::uint64_t in_run = round.shares[number].skip + slot;
  return sample_of(round.shares[number], shuffle_ ? round.within_runs[number](in_run) : in_run);
}

std::uint64_t RunDraws::pass_at(std::uint32_t lane, std::uint64_t draw) const {
  draw += demand_[lane];
  const std::uint64_t parts = lanes_.size(), part = part_at(supply_, draw);
  const std::uint64_t pass =
      (draw - supply_[part] + in_lane(cursor_, part, parts)) / in_lane(whole_.samples, part, parts);
  return pass == chosen_pass_ ? UINT64_MAX : first_pass_ + pass;
}

const std::vector<std::vector<ShardRange>>& RunDraws::read_ahead(std::uint32_t lane_number,
                                                                 std::uint64_t draw) {
  const std::uint64_t lane_begin = demand_[lane_number], lane_end = demand_[lane_number + 1];
  Lane& lane = lane_state(lane_number);
  draw += lane_begin;
  if (draw >= lane.listed_begin && draw < lane.listed_end) return lane.listed;
  Round round = round_at(lane, draw);
  lane.listed_begin = round.begin;
  lane.listed_end = round.end;
  lane.listed.clear();
  std::unordered_set<std::uint64_t> seen;
  for (;; move_to(round, round.end)) {
    std::vector<ShardRange>& runs = lane.listed.emplace_back();
    const auto add = [&](ShardRange run) {
      if (seen.insert(std::uint64_t{run.shard} << 32 | run.begin).second) runs.push_back(run);
    };
    const std::uint64_t begin = std::max(round.begin, lane_begin);
    const std::uint64_t end = std::min(round.end, lane_end);
    if (end - begin >= std::min<std::uint64_t>(round.shares.size(), round.bounds.back())) {
      for (const RunShare& share : round.shares) add(share.run);
    } else {
      // The lane has only a few draws of this round, so it needs only some of the runs.
      for (std::uint64_t at = begin; at < end; ++at) {
        ShardRange run = round.shares[locate(round, at).first].run;
        run.continues_to = run.end;
        add(run);
      }
    }
    if (end == lane_end || lane.listed.size() > (shuffle_ ? kRoundsAhead : kRoundsAheadInOrder)) {
      return lane.listed;
    }
  }
}

}  // namespace mdsio::order
