#include "reader/order/pass.h"

#include <algorithm>
#include <utility>

#include "reader/order/keyed.h"
#include "reader/order/mix.h"

namespace mdsio::order {
namespace {

constexpr std::uint64_t kRoundsPerRun = 8;
/// Shards much smaller than a run would make too many places. They count as this part of one.
constexpr std::uint64_t kSmallestRunShare = 8;

}  // namespace

Pass::Pass(std::span<const Portion> portions, Window window, std::optional<std::uint64_t> key)
    : unit_(window.unit), portions_(portions.begin(), portions.end()) {
  for (std::size_t i = 1; key && i < portions_.size(); ++i) {
    std::swap(portions_[i], portions_[below(derive(*key, Use::kShardsInLane, i), i + 1)]);
  }
  std::uint64_t runs = 0;
  Wide squares = 0;
  for (const Portion& portion : portions_) {
    offsets_.push_back(offsets_.back() + portion.bytes);
    positions_.push_back(positions_.back() + portion.samples);
    runs += runs_in(portion);
    squares += Wide{portion.bytes} * (portion.bytes / runs_in(portion));
  }
  // A place stays longer in a larger run, so the mean is weighted by size.
  const std::uint64_t bytes = offsets_.back();
  const std::uint64_t run_bytes = std::max(static_cast<std::uint64_t>(squares / bytes),
                                           std::min(unit_, kRunBytes) / kSmallestRunShare);
  const std::uint64_t places = key ? std::max<std::uint64_t>(window.bytes / run_bytes, 1) : 1;
  if (key && places >= runs) {
    cut_at_runs();
    return;
  }
  cut_unevenly(places, key.value_or(0));
  rounds_ = std::min(divide_up(kRoundsPerRun * bytes, (places_.size() - 1) * run_bytes),
                     positions_.back());
}

std::uint64_t Pass::runs_in(const Portion& portion) const {
  return std::clamp<std::uint64_t>((portion.bytes + unit_ / 2) / unit_, 1, portion.samples);
}

void Pass::cut_at_runs() {
  for (std::size_t i = 0; i < portions_.size(); ++i) {
    const std::uint64_t runs = runs_in(portions_[i]);
    for (std::uint64_t run = 1; run <= runs; ++run) {
      places_.push_back(offset_of(positions_[i] + run * portions_[i].samples / runs));
    }
  }
}

void Pass::cut_unevenly(std::uint64_t places, std::uint64_t key) {
  std::vector<std::uint64_t> lengths(places);
  for (std::uint64_t i = 0; i < places; ++i) {
    lengths[i] = 7 * 1024UL + below(derive(key, Use::kPlaces, i), 2 * 1024UL);
  }
  const std::vector<std::uint64_t> bounds = bounds_of(lengths);
  for (std::uint64_t i = 1; i < places; ++i) {
    std::uint64_t offset = scale(bounds[i], offsets_.back(), 0, bounds.back());
    // A shard that is fetched whole must not belong to two places.
    if (unit_ == kWholeShards) offset = offsets_[part_at(offsets_, offset)];
    if (offset > places_.back()) places_.push_back(offset);
  }
  places_.push_back(offsets_.back());
}

std::uint64_t Pass::position_at(std::uint64_t offset) const {
  if (offset == offsets_.back()) return positions_.back();
  const std::size_t i = part_at(offsets_, offset);
  return positions_[i] + scale(offset - offsets_[i], portions_[i].samples, 0, portions_[i].bytes);
}

std::uint64_t Pass::offset_of(std::uint64_t position) const {
  if (position == positions_.back()) return offsets_.back();
  const std::size_t i = part_at(positions_, position);
  const Portion& portion = portions_[i];
  return offsets_[i] +
         scale(position - positions_[i], portion.bytes, portion.samples - 1, portion.samples);
}

std::uint64_t Pass::reached(std::size_t place, std::uint64_t round) const {
  return position_at(places_[place] +
                     scale(places_[place + 1] - places_[place], round, 0, rounds_));
}

std::uint64_t Pass::taken_before(std::uint64_t round) const {
  std::uint64_t taken = 0;
  for (std::size_t place = 0; place + 1 < places_.size(); ++place) {
    taken += reached(place, round) - position_at(places_[place]);
  }
  return taken;
}

std::uint64_t Pass::round_of(std::uint64_t draw) const {
  std::uint64_t low = 0, high = rounds_;
  while (high - low > 1) {
    const std::uint64_t middle = low + (high - low) / 2;
    (taken_before(middle) <= draw ? low : high) = middle;
  }
  return low;
}

void Pass::list(std::uint64_t round, std::vector<RunShare>& shares) const {
  shares.clear();
  for (std::size_t place = 0; place + 1 < places_.size(); ++place) {
    const std::uint64_t place_begin = position_at(places_[place]);
    const std::uint64_t place_end = position_at(places_[place + 1]);
    const std::uint64_t stop = reached(place, round + 1);
    for (std::uint64_t at = reached(place, round); at < place_end; at += shares.back().count) {
      const std::size_t i = part_at(positions_, at);
      const Portion& portion = portions_[i];
      const std::uint64_t runs = runs_in(portion), start = positions_[i];
      const std::uint64_t run = ((at - start + 1) * runs - 1) / portion.samples;
      // The border of a place cuts a run in two.
      const std::uint64_t begin = std::max(start + run * portion.samples / runs, place_begin);
      const std::uint64_t end = std::min(start + (run + 1) * portion.samples / runs, place_end);
      if (at == stop && at == begin) break;
      const auto in_shard = [&](std::uint64_t position) {
        return static_cast<std::uint32_t>(portion.first + position - start);
      };
      shares.push_back({.run = {portion.shard, in_shard(begin), in_shard(end),
                                in_shard(std::min(positions_[i + 1], place_end))},
                        .shard_start = portion.shard_start,
                        .skip = static_cast<std::uint32_t>(at - begin),
                        .count = static_cast<std::uint32_t>(std::min(end, stop) - at)});
      if (end >= stop) break;
    }
  }
}

}  // namespace mdsio::order
