// What holds in both orders, for any shard sizes, weights, lanes, layout and stop.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "tests/cpp/order/walk.h"

namespace mdsio::test {
namespace {

template <class Property>
void for_cases(std::uint64_t count, Property property) {
  for (std::uint64_t seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    for (std::uint64_t version = 1; version <= order::kNewestOrder; ++version) {
      SCOPED_TRACE(::testing::Message() << "seed " << seed << ", order " << version);
      Dice dice(seed);
      property(dice.any_case(version), dice);
    }
  }
}

bool holds(const Numbers& all, const Numbers& part) {
  return std::includes(all.begin(), all.end(), part.begin(), part.end());
}

/// The most padding that one leg can add.
std::uint64_t most_padding(const Case& epoch, const order::Layout& layout) {
  const std::uint64_t streams = epoch.sizes.size();
  switch (epoch.settings.batching) {
    case Batching::kPerStream:
      return streams * (layout.global_batch() - 1);
    case Batching::kDevicePerStream:
      return streams * (layout.batch_size - 1) + (layout.ranks - 1) * layout.batch_size;
    default:
      return layout.ranks - 1;
  }
}

void expect_planned_and_padding(const Numbers& got, const Numbers& planned, std::uint64_t padding) {
  EXPECT_TRUE(holds(got, planned));
  EXPECT_LE(got.size(), planned.size() + padding);
  EXPECT_EQ(std::set(got.begin(), got.end()), std::set(planned.begin(), planned.end()));
}

bool is_of_one_stream(const Case& epoch, const Numbers& batch) {
  return std::ranges::max(epoch.make_up(batch)) == batch.size();
}

TEST(Order, AnEpochHasExactlyThePlannedSamples) {
  for_cases(600, [](Case epoch, Dice& /*dice*/) {
    // A later epoch of order 2 can lie across two passes: see Cursors in runs_test.cpp.
    if (epoch.settings.version > 1 && epoch.settings.sampling == Sampling::kBalanced) {
      epoch.settings.epoch = 0;
    }
    const Numbers all = sequence(epoch);
    ASSERT_EQ(epoch.make_up(all), epoch.settings.draws);
    std::map<std::uint64_t, std::uint64_t> times;
    for (const std::uint64_t index : all) ++times[index];
    std::uint64_t index = 0;
    for (std::size_t stream = 0; stream < epoch.sizes.size(); ++stream) {
      const std::uint64_t samples = epoch.samples(stream);
      for (std::uint64_t i = 0; i < samples; ++i, ++index) {
        ASSERT_GE(times[index], epoch.settings.draws[stream] / samples);
        ASSERT_LE(times[index], order::divide_up(epoch.settings.draws[stream], samples));
      }
    }
  });
}

TEST(Order, AReferenceNamesTheShardAndTheSampleOfItsIndex) {
  for_cases(200, [](const Case& epoch, Dice& /*dice*/) {
    Numbers starts{0};
    for (const auto& stream : epoch.sizes) {
      for (const std::uint32_t size : stream) starts.push_back(starts.back() + size);
    }
    order::Order order(epoch.settings, epoch.sizes, {.batch_size = 7}, 0, epoch.bytes);
    std::vector<SampleRef> refs;
    while (order.next_batch(refs)) continue;
    for (const SampleRef& ref : refs) {
      ASSERT_EQ(ref.index, starts[ref.shard] + ref.sample);
      ASSERT_LT(ref.index, starts[ref.shard + 1]);
    }
  });
}

TEST(Order, AStepIsItsPositionsOnAnyLayout) {
  for_cases(500, [](const Case& epoch, Dice& dice) {
    const Numbers all = sequence(epoch);
    order::Layout layout = dice.any_layout();
    layout.exact = true;
    const std::uint64_t start = dice.between(0, 1) * dice.between(0, all.size());
    Batches expected;
    for (std::uint64_t at = start; at < all.size(); at += layout.global_batch()) {
      const std::uint64_t end = std::min<std::uint64_t>(at + layout.global_batch(), all.size());
      expected.push_back(sorted({all.data() + at, all.data() + end}));
    }
    ASSERT_EQ(global_batches(epoch, layout, start), expected);
  });
}

TEST(Order, RanksGetEqualBatchesUnlessExact) {
  for_cases(400, [](Case epoch, Dice& dice) {
    const Numbers planned = sorted(sequence(epoch));
    epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
    order::Layout layout = dice.any_layout();
    order::fit_legs(epoch.settings, layout, 0);
    std::set<Numbers> shapes;
    Numbers all;
    for (layout.rank = 0; layout.rank < layout.ranks; ++layout.rank) {
      const Batches batches = rank_batches(epoch, layout);
      Numbers shape;
      for (const Numbers& batch : batches) shape.push_back(batch.size());
      for (std::size_t i = 0; i + 1 < shape.size(); ++i) ASSERT_EQ(shape[i], layout.batch_size);
      shapes.insert(shape);
      const Numbers own = flat(batches);
      ASSERT_EQ(order::Steps(epoch.settings, layout, 0).samples(), own.size());
      all.insert(all.end(), own.begin(), own.end());
    }
    ASSERT_EQ(shapes.size(), 1);
    expect_planned_and_padding(sorted(all), planned, most_padding(epoch, layout));
  });
}

TEST(Order, TheSameGlobalBatchSizeGivesTheSameBatchesWithEveryMethod) {
  for_cases(300, [](Case epoch, Dice& dice) {
    epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
    order::Layout one = dice.any_layout();
    one.exact = epoch.settings.batching <= Batching::kStratified;
    order::Layout other = one;
    if (epoch.settings.batching != Batching::kDevicePerStream) {
      do {
        other.ranks = dice.between(1, one.global_batch());
      } while (one.global_batch() % other.ranks != 0);
      other.batch_size = one.global_batch() / other.ranks;
    }
    other.ranks_per_node = dice.between(1, other.ranks);
    other.workers = dice.between(1, 3);
    const Batches whole = global_batches(epoch, one);
    if (whole.empty()) return;
    const std::uint64_t stop = dice.between(0, whole.size() - 1);
    order::fit_legs(epoch.settings, one, 0);
    ASSERT_EQ(global_batches(epoch, other, stop * one.global_batch()),
              Batches(whole.begin() + stop, whole.end()));
  });
}

TEST(Order, ResumingWithOtherSizesRepeatsAndLosesOnlyPadding) {
  for_cases(500, [](Case epoch, Dice& dice) {
    const Numbers planned = sorted(sequence(epoch));
    epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
    Batches seen;
    std::uint64_t position = 0;
    std::uint64_t padding = 0;
    for (int restarts = 3;; --restarts) {
      const order::Layout layout = dice.any_layout();
      order::fit_legs(epoch.settings, layout, position);
      padding += most_padding(epoch, layout);
      Batches steps = global_batches(epoch, layout, position);
      const bool is_last = restarts == 0 || steps.empty();
      if (!is_last) steps.resize(dice.between(0, steps.size() - 1));
      for (const Numbers& step : steps) {
        ASSERT_TRUE(epoch.settings.batching != Batching::kPerStream ||
                    is_of_one_stream(epoch, step));
      }
      for (const Numbers& batch : rank_batches(epoch, layout, position)) {
        ASSERT_TRUE(epoch.settings.batching != Batching::kDevicePerStream ||
                    is_of_one_stream(epoch, batch));
      }
      seen.insert(seen.end(), steps.begin(), steps.end());
      position += steps.size() * layout.global_batch();
      if (is_last) break;
    }
    expect_planned_and_padding(sorted(flat(seen)), planned, padding);
  });
}

TEST(Order, OneRankCanStopWithinABatch) {
  for_cases(300, [](Case epoch, Dice& dice) {
    const Numbers planned = sorted(sequence(epoch));
    epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
    const order::Layout layout{.batch_size = dice.between(2, 9)};
    order::fit_legs(epoch.settings, layout, 0);
    Numbers before = flat(rank_batches(epoch, layout));
    before.resize(dice.between(0, before.size()));
    const Numbers after = flat(rank_batches(epoch, layout, before.size()));
    expect_planned_and_padding(sorted(flat({before, after})), planned,
                               2 * most_padding(epoch, layout));
  });
}

TEST(Order, StratifiedBatchesDifferByAtMostOneSampleOfEachStream) {
  for_cases(300, [](Case epoch, Dice& dice) {
    epoch.settings.batching = Batching::kStratified;
    order::Layout layout = dice.any_layout();
    layout.exact = true;
    std::vector<std::set<std::uint64_t>> counts(epoch.sizes.size());
    for (const Numbers& step : global_batches(epoch, layout)) {
      if (step.size() < layout.global_batch()) continue;
      const Numbers make_up = epoch.make_up(step);
      for (std::size_t i = 0; i < counts.size(); ++i) counts[i].insert(make_up[i]);
    }
    for (const auto& seen : counts)
      ASSERT_TRUE(seen.empty() || *seen.rbegin() - *seen.begin() <= 1);
  });
}

TEST(Order, TheReadAheadNamesWhatComesAndRepeatsNothing) {
  for_cases(300, [](Case epoch, Dice& dice) {
    epoch.settings.lanes = 1;
    epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
    order::fit_legs(epoch.settings, {}, 0);
    const std::uint64_t size = epoch.settings.total_draws();
    if (size == 0) return;
    order::Order order(epoch.settings, epoch.sizes, {}, dice.between(0, size - 1), epoch.bytes);
    const ReadAhead read_ahead = order.read_ahead();
    std::vector<SampleRef> refs;
    ASSERT_TRUE(order.next_batch(refs));
    const auto has_it = [&](const ShardRange& range) { return is_in(range, refs[0]); };
    ASSERT_EQ(std::ranges::count_if(read_ahead.current, has_it), 1);
    std::set<std::pair<std::uint32_t, std::uint32_t>> listed;
    for (const ShardRange& range : ranges_of(read_ahead)) {
      listed.emplace(range.shard, epoch.settings.version == 1 ? 0 : range.begin);
    }
    ASSERT_EQ(listed.size(), read_ahead.current.size() + read_ahead.next.size());
  });
}

}  // namespace
}  // namespace mdsio::test
