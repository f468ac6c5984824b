#include "reader/order/stream_passes.h"

#include "reader/order/mix.h"

namespace mdsio::order {

void add_rounds(Rounds& rounds, const Rounds& more, std::size_t first) {
  rounds.resize(std::max(rounds.size(), first + more.size()));
  for (const std::vector<ShardRange>& runs : more) {
    rounds[first].insert(rounds[first].end(), runs.begin(), runs.end());
    ++first;
  }
}

StreamPasses::StreamPasses(const Settings& settings, std::uint64_t key,
                           const Schedule::Stream& stream, const Cursor& cursor,
                           FindItems find_items)
    : lanes_(settings.lanes),
      shuffle_(settings.shuffle),
      key_(key),
      find_items_(std::move(find_items)) {
  const StreamSize& first = stream.sizes.front();
  generations_.reserve(stream.sizes.size());
  generations_.push_back({.all = {0, first, first.items, stream.window},
                          .cursors = std::vector<std::uint64_t>(lanes_)});
  for (const StreamSize& size : std::span(stream.sizes).subspan(1)) grow(size, cursor);
}

void StreamPasses::grow(const StreamSize& size, const Cursor& cursor) {
  const Generation& before = generations_.back();
  Generation next{.all = {0, size, size.items, before.all.window}};
  std::uint64_t turns = 1, drawn = 0;  // The first is up to the latest that any lane has had.
  for (std::uint32_t lane = 0; lane < lanes_; ++lane) {
    const std::uint64_t draws = next.cursors.emplace_back(cursor(lane, size.from));
    if (draws > 0) turns = std::max(turns, (draws - 1) * lanes_ + lane + 1);
    drawn += draws;
  }
  const std::uint64_t passes = divide_up(turns - std::min(turns, before.end), before.all.items);
  next.old_end = before.end + passes * before.all.items;
  next.end = next.old_end + size.added;
  next.next_pass = before.next_pass + passes;
  // The new items get the share of a window that they have of the rest of the pass.
  Window window = before.all.window;
  window.bytes = scale(window.bytes, size.added, 0, std::max<std::uint64_t>(next.end - drawn, 1));
  next.added = {before.all.size.samples, size, size.added, window};
  generations_.push_back(std::move(next));
}

// `turn` is counted from the start of the pass.
StreamPasses::Place StreamPasses::place(Stretch& stretch, std::uint64_t pass, std::uint64_t turn,
                                        std::uint32_t lane) {
  const std::uint64_t passes = kMaxEpochSize / stretch.items;
  if (!stretch.draws) {
    // The draws of one epoch that is as long as an epoch can be.
    const Items items = find_items_(stretch.first_sample, stretch.size, stretch.window);
    const Settings settings{.seed = derive(key_, stretch.first_sample),
                            .lanes = lanes_,
                            .shuffle = shuffle_,
                            .draws = {passes * stretch.items},
                            .windows = {items.window}};
    std::vector<std::uint64_t> lane_sizes(lanes_);
    for (std::uint32_t i = 0; i < lanes_; ++i) {
      lane_sizes[i] = passes * in_lane(stretch.items, i, lanes_);
    }
    stretch.first = items.first;
    stretch.draws.emplace(settings, 0, items.sizes, items.bytes, items.first, lane_sizes);
  }
  const std::uint64_t in_part = turn / lanes_;
  const std::uint32_t part = in_part < stretch.items / lanes_ ? lane : turn % lanes_;
  return {stretch, pass, part, pass % passes * in_lane(stretch.items, part, lanes_) + in_part};
}

// Visits the place of the draw. If it `looks_ahead`, it visits the lane's next place in each
// stretch of the pass.
template <class Visit>
void StreamPasses::walk(std::uint32_t lane, std::uint64_t draw, bool looks_ahead, Visit visit) {
  for (auto generation = generations_.rbegin();; ++generation) {
    const std::uint64_t begin = generation->cursors[lane];
    if (draw < begin) continue;
    const std::uint64_t end = in_lane(generation->end, lane, lanes_);
    if (draw >= end) {
      const std::uint64_t turn = draw * lanes_ + lane - generation->end;
      const std::uint64_t items = generation->all.items;
      return visit(
          place(generation->all, generation->next_pass + turn / items, turn % items, lane));
    }
    const std::uint64_t old_end = in_lane(generation->old_end, lane, lanes_);
    const auto new_before = [&](std::uint64_t at) {
      return scale(at - begin, end - old_end, 0, end - begin);
    };
    const std::uint64_t had = new_before(draw);
    if (looks_ahead ? old_end + had < end : new_before(draw + 1) > had) {
      const std::uint64_t turn = (old_end + had) * lanes_ + lane - generation->old_end;
      visit(place(generation->added, generation->next_pass - 1, turn, lane));
      if (!looks_ahead || draw - had == old_end) return;
    }
    draw -= had;
  }
}

std::pair<SampleRef, std::uint64_t> StreamPasses::at(std::uint32_t lane, std::uint64_t draw) {
  std::pair<SampleRef, std::uint64_t> found;
  walk(lane, draw, /*looks_ahead=*/false, [&](const Place& place) {
    found = {place.stretch.draws->at(place.part, place.draw), place.pass};
    const SampleRef& first = place.stretch.first;
    if (found.first.shard == first.shard) found.first.sample += first.sample;
  });
  return found;
}

void StreamPasses::read_ahead(std::uint32_t lane, std::uint64_t draw, Rounds& rounds) {
  walk(lane, draw, /*looks_ahead=*/true, [&](const Place& place) {
    Rounds own = place.stretch.draws->read_ahead(place.part, place.draw);
    const SampleRef& first = place.stretch.first;
    for (std::vector<ShardRange>& runs : own) {
      for (ShardRange& run : runs) {
        if (run.shard != first.shard) continue;
        run = {run.shard, run.begin + first.sample, run.end + first.sample,
               run.continues_to + first.sample};
      }
    }
    add_rounds(rounds, own);
  });
}

}  // namespace mdsio::order
