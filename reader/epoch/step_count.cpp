#include "reader/epoch/step_count.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <mdsio/error.h>

#include "base/text.h"
#include "reader/order/keyed.h"

namespace mdsio {
namespace {

using order::divide_up;
using order::Wide;

std::pair<std::uint64_t, std::uint64_t> start_of(const Period& period) {
  return {period.epoch, period.position};
}

std::uint64_t capped_count(Wide count) { return std::min<Wide>(count, 2 * order::kMaxEpochSize); }

std::vector<order::Skip> merged(std::vector<order::Skip> all) {
  std::ranges::sort(all);
  std::vector<order::Skip> skips;
  for (const order::Skip& skip : all) {
    if (!skips.empty() && skips.back().epoch == skip.epoch && skip.begin <= skips.back().end) {
      skips.back().end = std::max(skips.back().end, skip.end);
    } else {
      skips.push_back(skip);
    }
  }
  return skips;
}

}  // namespace

std::uint64_t StepCount::kept(const Period& period, std::uint64_t epoch) const {
  std::uint64_t size = period.epoch_size;
  for (const order::Skip& skip : skips_) {
    if (skip.epoch != epoch) continue;
    size -= std::min(skip.end, period.epoch_size) - std::min(skip.begin, period.epoch_size);
  }
  return size;
}

// From the start of the period, as if it had no end.
std::uint64_t StepCount::steps_in(const Period& period, std::uint64_t epoch,
                                  std::uint64_t position) const {
  const auto steps = [&](std::uint64_t begin, std::uint64_t end) {
    return divide_up(end - std::min(begin, end), period.batch);
  };
  if (epoch == period.epoch) return steps(period.position, position);
  Wide count = Wide{steps(period.position, kept(period, period.epoch))} + steps(0, position);
  std::set<std::uint64_t> shorter;
  for (const order::Skip& skip : skips_) {
    if (skip.epoch <= period.epoch || skip.epoch >= epoch) continue;
    if (shorter.insert(skip.epoch).second) count += steps(0, kept(period, skip.epoch));
  }
  const std::uint64_t whole = epoch - period.epoch - 1 - shorter.size();
  return capped_count(count + Wide{whole} * steps(0, period.epoch_size));
}

std::uint64_t StepCount::step_at(std::uint64_t epoch, std::uint64_t position) const {
  const Period& period =
      *std::prev(std::ranges::upper_bound(periods_, std::pair(epoch, position), {}, start_of));
  return capped_count(Wide{period.step} + steps_in(period, epoch, position));
}

StepPlace StepCount::place_of(std::uint64_t step) const {
  const auto next = std::ranges::upper_bound(periods_, step, {}, &Period::step);
  const Period& period = *std::prev(next);
  const std::uint64_t within = step - period.step;
  const auto later = std::views::iota(period.epoch + 1, order::kMaxEpochSize + 2);
  const auto after = std::ranges::partition_point(
      later, [&](std::uint64_t epoch) { return steps_in(period, epoch, 0) <= within; });
  if (after == later.end()) throw OutOfRange(cat("the run has no step ", step));
  StepPlace place{*after - 1};
  place.begin = (place.epoch == period.epoch ? period.position : 0) +
                (within - steps_in(period, place.epoch, 0)) * period.batch;
  const bool is_cut = next != periods_.end() && next->epoch == place.epoch;
  place.end =
      std::min(place.begin + period.batch, is_cut ? next->position : kept(period, place.epoch));
  return place;
}

std::uint64_t StepCount::epoch_size(std::uint64_t epoch) const {
  return std::prev(std::ranges::upper_bound(periods_, epoch, {}, &Period::epoch))->epoch_size;
}

std::uint64_t StepCount::positions_before(std::uint64_t epoch) const {
  Wide count = 0;
  for (const Period& period : std::views::reverse(periods_)) {
    if (period.epoch >= epoch) continue;
    count += Wide{epoch - period.epoch} * period.epoch_size;
    epoch = period.epoch;
  }
  return capped_count(count);
}

std::vector<Period> StepCount::continued(Period next) const {
  std::vector<Period> periods(periods_.begin(),
                              std::ranges::lower_bound(periods_, start_of(next), {}, start_of));
  if (periods.empty()) periods.push_back({.batch = next.batch, .epoch_size = next.epoch_size});
  const Period& last = periods.back();
  const std::uint64_t into = next.position - (next.epoch == last.epoch ? last.position : 0);
  if (next.batch != last.batch || next.epoch_size != last.epoch_size || into % next.batch != 0) {
    next.step = StepCount(periods, skips_).step_at(next.epoch, next.position);
    periods.push_back(next);
  }
  return periods;
}

std::vector<order::Skip> StepCount::skipping(std::span<const std::uint64_t> steps) const {
  std::vector<order::Skip> all(skips_.begin(), skips_.end());
  for (const std::uint64_t step : steps) {
    const StepPlace place = place_of(step);
    const auto with_skipped = [&](std::uint64_t position) {
      for (const order::Skip& skip : skips_) {
        if (skip.epoch == place.epoch && position >= skip.begin) position += skip.end - skip.begin;
      }
      return position;
    };
    all.push_back({place.epoch, with_skipped(place.begin), with_skipped(place.end - 1) + 1});
  }
  return merged(std::move(all));
}

std::vector<order::Skip> StepCount::skips_in(std::span<const Period> periods) const {
  const StepCount next(periods, {});
  const auto epochs = std::views::iota(std::uint64_t{0}, order::kMaxEpochSize + 1);
  std::vector<order::Skip> all;
  for (const order::Skip& skip : skips_) {
    const std::uint64_t first = positions_before(skip.epoch);
    const std::uint64_t end = first + std::min(skip.end, epoch_size(skip.epoch));
    for (std::uint64_t at = first + skip.begin; at < end;) {
      const auto after = std::ranges::partition_point(
          epochs, [&](std::uint64_t epoch) { return next.positions_before(epoch) <= at; });
      if (after == epochs.end()) break;
      const std::uint64_t epoch = *after - 1, start = next.positions_before(epoch);
      all.push_back({epoch, at - start, std::min(end - start, next.epoch_size(epoch))});
      at = start + all.back().end;
    }
  }
  return merged(std::move(all));
}

}  // namespace mdsio
