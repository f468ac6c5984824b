#include "reader/order/draws.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "reader/order/allot.h"
#include "reader/order/wide_vectors.h"

namespace mdsio::order {
namespace {

/// One part of `total` cut into parts whose sizes differ by at most one, the larger ones first.
struct Cut {
  std::uint64_t part;  // The number of the part that holds the value.
  std::uint64_t begin;
  std::uint64_t size;
};
Cut cut_at(std::uint64_t value, std::uint64_t total, std::uint64_t parts) {
  const std::uint64_t small = total / parts;
  const std::uint64_t larger = total % parts;
  if (value < larger * (small + 1)) {
    const std::uint64_t part = value / (small + 1);
    return {part, part * (small + 1), small + 1};
  }
  const std::uint64_t part = (value - larger) / small;
  return {part, part * small + larger, small};
}

}  // namespace

Draws::Draws(const Settings& settings, std::uint32_t stream,
             const std::vector<std::uint32_t>& sizes, SampleRef first,
             const std::vector<std::uint64_t>& lane_sizes)
    : shuffle_(settings.shuffle), lanes_(lane_sizes.size()) {
  const std::uint64_t key = derive(settings.seed, Use::kStream, stream);
  const bool resample = shuffle_ && settings.sampling == Sampling::kBalanced;
  epoch_key_ = derive(key, Use::kEpoch, settings.epoch);
  const std::uint64_t sampling_key = resample ? epoch_key_ : key;
  const std::uint64_t draws = settings.draws[stream];
  if (draws == 0) return;

  std::vector<std::uint64_t> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), std::uint64_t{0},
                      std::plus<std::uint64_t>());
  const std::uint64_t samples = starts.back() + sizes.back();
  passes_ = divide_up(draws, samples);
  if (shuffle_) windows_ = windows_per_pass(settings, passes_);
  const std::vector<std::uint64_t> allotted =
      allot(sizes, samples, draws, settings.granularity, derive(sampling_key, Use::kAllotment));

  std::vector<Portion> shards;
  shards.reserve(sizes.size());
  const std::optional<std::uint64_t> tape_key = derive(key, Use::kShardsToLanes);
  for (const std::uint32_t shard : arrange(sizes, shuffle_ ? tape_key : std::nullopt)) {
    if (allotted[shard] == 0) continue;
    const bool chooses = allotted[shard] % sizes[shard] != 0;
    shards.push_back({.draws = allotted[shard],
                      .key = derive(chooses ? sampling_key : epoch_key_, Use::kWithinShard, shard),
                      .first_index = first.index + starts[shard],
                      .shard = first.shard + shard,
                      .samples = sizes[shard]});
  }
  cut(shards, lane_sizes);
  build_guide(draws);
}

void Draws::cut(const std::vector<Portion>& shards, const std::vector<std::uint64_t>& lane_sizes) {
  portions_.reserve(shards.size() + lanes_.size());
  auto shard = shards.begin();
  std::uint64_t skip = 0;
  std::uint64_t tape_offset = 0;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    const std::size_t first = portions_.size();
    for (std::uint64_t open = lane_sizes[lane]; open > 0;) {
      Portion& portion = portions_.emplace_back(*shard);
      portion.skip = skip;
      portion.size = std::min(open, portion.draws - skip);
      portion.plain = passes_ == 1 && portion.size == portion.samples;
      open -= portion.size;
      skip = (skip + portion.size) % portion.draws;
      if (skip == 0) ++shard;
    }
    const std::span<Portion> own = std::span(portions_).subspan(first);
    const std::uint64_t key = derive(epoch_key_, Use::kShardsInLane, lane);
    for (std::size_t i = 1; shuffle_ && i < own.size(); ++i) {
      std::swap(own[i], own[below(derive(key, i), i + 1)]);
    }
    lanes_[lane].tape = {tape_offset, lane_sizes[lane]};
    for (Portion& portion : own)
      portion.begin = std::exchange(tape_offset, tape_offset + portion.size);
  }
}

void Draws::build_guide(std::uint64_t draws) {
  // Many entries for each portion make the scan in portion_at() rare, and so well predicted.
  const std::uint64_t entries = std::max(std::min<std::uint64_t>(64 * portions_.size(), 1 << 14),
                                         std::uint64_t{4} * portions_.size());
  while ((draws >> guide_shift_) > entries) ++guide_shift_;
  guide_.resize(((draws - 1) >> guide_shift_) + 1);
  std::uint32_t at = 0;
  for (std::uint64_t i = 0; i < guide_.size(); ++i) {
    while ((i << guide_shift_) - portions_[at].begin >= portions_[at].size) ++at;
    guide_[i] = at;
  }
}

Draws::DrawWindow Draws::window_of(const LaneState& lane, std::uint64_t draw) const {
  const Cut pass = cut_at(draw, lane.tape.size, passes_);
  const Cut window = cut_at(draw - pass.begin, pass.size, windows_);
  return {{pass.begin + window.begin, window.size},
          lane.tape.begin + window.begin * passes_ + pass.part};
}

/// Fills the first N of the cursor's refs with the window's draws, starting at `first`.
namespace {

template <std::size_t N>
MDSIO_WIDE_VECTORS void permute(const Permutation& permutation,
                                std::array<std::uint64_t, N>& numbers) {
  permutation.apply(numbers);
}

}  // namespace

template <std::size_t N>
void Draws::look_up(Cursor& cursor, std::uint64_t first) const {
  const DrawWindow window = cursor.window;
  std::array<std::uint64_t, N> offsets;
  for (std::size_t i = 0; i < N; ++i) offsets[i] = first + i;
  if (shuffle_) permute(cursor.permutation, offsets);

  // A shard that lies wholly in the window needs no further shuffling. The others are collected
  // without a branch, which would often be mispredicted.
  std::array<std::pair<std::size_t, const Portion*>, N> others;
  std::size_t count = 0;
  for (std::size_t i = 0; i < N; ++i) {
    const std::uint64_t tape_offset = window.tape_begin + offsets[i] * passes_;
    const Portion& portion = portions_[portion_at(tape_offset)];
    offsets[i] = tape_offset - portion.begin;
    cursor.refs[i] = {portion.first_index + offsets[i], portion.shard,
                      static_cast<std::uint32_t>(offsets[i])};
    others[count] = {i, &portion};
    count += !(portion.plain & (portion.begin >= window.tape_begin) &
               (portion.begin + portion.size <= window.tape_begin + window.draws.size));
  }
  for (const auto& [i, portion] : std::span(others).first(count)) {
    const std::uint64_t sample = sample_of(*portion, portion->skip + offsets[i]);
    cursor.refs[i] = {portion->first_index + sample, portion->shard,
                      static_cast<std::uint32_t>(sample)};
  }
}

void Draws::refill_cursor(std::uint32_t lane_number, std::uint64_t draw) {
  LaneState& lane = lanes_[lane_number];
  if (!lane.cursor) lane.cursor = std::make_unique<Cursor>();
  Cursor& cursor = *lane.cursor;
  const Span& window = cursor.window.draws;
  if (draw - window.begin >= window.size) {
    cursor.window = window_of(lane, draw);
    cursor.permutation = {window.size, derive(epoch_key_, Use::kWindow, lane_number, window.begin)};
  }
  const std::uint64_t first = draw - window.begin;
  if (draw == lane.ready.begin + lane.ready.size && first + kAhead <= window.size) {
    look_up<kAhead>(cursor, first);
    lane.ready = {draw, kAhead};
  } else {
    look_up<1>(cursor, first);
    lane.ready = {draw, 1};
  }
}

std::uint64_t Draws::sample_of(const Portion& portion, std::uint64_t draw) const {
  if (portion.draws > portion.samples) {
    draw = scale(draw, portion.samples, below(portion.key, portion.samples), portion.draws);
  }
  if (shuffle_) return Permutation(portion.samples, portion.key)(draw);
  if (portion.draws >= portion.samples) return draw;
  // Without shuffling: one sample from each of `draws` equal ranges of the shard.
  const std::uint64_t shift = below(portion.key, portion.draws);
  const std::uint64_t begin = scale(draw, portion.samples, shift, portion.draws);
  const std::uint64_t end = scale(draw + 1, portion.samples, shift, portion.draws);
  return begin + below(derive(portion.key, draw), end - begin);
}

/// Returns the last portion that it listed.
std::size_t Draws::list_shards(const DrawWindow& window, std::vector<ShardRange>& out) const {
  const std::size_t last = portion_at(window.tape_begin + (window.draws.size - 1) * passes_);
  for (std::size_t at = portion_at(window.tape_begin); at <= last; ++at) {
    out.push_back(portions_[at].whole_shard());
  }
  return last;
}

void Draws::read_ahead(std::uint32_t lane_number, std::uint64_t draw, ReadAhead& read_ahead) const {
  const LaneState& lane = lanes_[lane_number];
  DrawWindow window = window_of(lane, draw);
  if (!shuffle_) window = {{draw, 1}, window.tape_begin + (draw - window.draws.begin) * passes_};
  const std::size_t current = list_shards(window, read_ahead.current);
  const std::uint64_t end = window.draws.begin + window.draws.size;
  if (end == lane.tape.size) return;
  if (shuffle_ && list_shards(window_of(lane, end), read_ahead.next) != current) return;
  // The next window needs no new shard, so list the shards after it.
  const std::size_t last =
      std::min(current + (shuffle_ ? 1 : 2), portion_at(lane.tape.begin + lane.tape.size - 1));
  for (std::size_t at = current + 1; at <= last; ++at)
    read_ahead.next.push_back(portions_[at].whole_shard());
}

std::uint64_t windows_per_pass(const Settings& settings, std::uint64_t passes) {
  const std::uint64_t lane_size =
      std::max<std::uint64_t>(settings.total_draws() / settings.lanes, 1);
  return std::max<std::uint64_t>((lane_size - 1) / settings.block_size / passes, 1);
}

}  // namespace mdsio::order
