// What only order 2 promises: cursors, a window of so many bytes, and a wide mix from it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tests/cpp/order/walk.h"

namespace mdsio::test {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
using Distinct = std::set<std::uint64_t>;

Distinct groups_of(const Numbers& indices, std::uint64_t group_size) {
  Distinct groups;
  for (const std::uint64_t index : indices) groups.insert(index / group_size);
  return groups;
}

/// `count` samples of the global order.
Numbers samples_at(const Case& epoch, std::uint64_t start, std::uint64_t count) {
  order::Order order(epoch.settings, epoch.sizes, {.batch_size = count}, start, epoch.bytes);
  std::vector<SampleRef> refs;
  order.next_batch(refs);
  Numbers indices;
  for (const SampleRef& ref : refs) indices.push_back(ref.index);
  return indices;
}

/// Calls `visit` with each sample, and the ReadAhead from just before it.
template <class Visit>
void follow(const Case& epoch, Visit visit) {
  order::Order order(epoch.settings, epoch.sizes, {}, 0, epoch.bytes);
  for (std::vector<SampleRef> refs; !::testing::Test::HasFailure(); refs.clear()) {
    const ReadAhead read_ahead = order.read_ahead();
    if (!order.next_batch(refs)) return;
    visit(refs[0], read_ahead);
  }
}

/// Shards of 64 MiB, with the default window.
Case large(std::uint64_t shards, std::uint64_t sample_bytes, std::uint32_t lanes) {
  return Case::uniform({shards}, 64 * kMiB / sample_bytes, lanes, 1)
      .in_order_2(sample_bytes, {.bytes = 512 * kMiB});
}

TEST(Cursors, AfterEachEpochAllSamplesHaveComeEquallyOften) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    Case epoch = dice.any_case(2);
    epoch.settings.shuffle = true;
    epoch.settings.sampling = Sampling::kBalanced;
    std::map<std::uint64_t, std::uint64_t> times;
    for (std::uint64_t epochs = 1; epochs <= 4; ++epochs) {
      epoch.settings.epoch = epochs - 1;
      epoch.settings.batching = static_cast<Batching>(dice.between(0, 3));
      order::Layout layout = dice.any_layout();
      layout.exact = epoch.settings.batching <= Batching::kStratified;
      if (!layout.exact) layout = {};  // Batches of one need no padding.
      for (const std::uint64_t index : flat(global_batches(epoch, layout))) ++times[index];
      std::uint64_t index = 0;
      for (std::size_t stream = 0; stream < epoch.sizes.size(); ++stream) {
        const std::uint64_t samples = epoch.samples(stream);
        const std::uint64_t draws = epochs * epoch.settings.draws[stream];
        for (std::uint64_t i = 0; i < samples; ++i, ++index) {
          ASSERT_GE(times[index], draws / samples) << seed;
          ASSERT_LE(times[index], order::divide_up(draws, samples)) << seed;
        }
      }
    }
  }
}

// A schedule of weights will rely on this.
TEST(Cursors, AStreamsSequenceDoesNotDependOnWhereEpochsEnd) {
  Case epoch = Case::uniform({9}, 50, 1, 1).in_order_2(10, {100, 700});
  epoch.settings.draws = {1300};
  const Numbers at_once = sequence(epoch);
  epoch.settings.draws = {130};
  Batches epochs;
  for (; epoch.settings.epoch < 10; ++epoch.settings.epoch) epochs.push_back(sequence(epoch));
  EXPECT_EQ(flat(epochs), at_once);
}

TEST(FixedChoice, EachEpochHasTheSameSamplesAndOnlyShufflingReordersThem) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Case epoch = Dice(seed).any_case(2);
    if (epoch.settings.shuffle) epoch.settings.sampling = Sampling::kFixed;
    const Numbers first = sequence(epoch);
    ++epoch.settings.epoch;
    const Numbers second = sequence(epoch);
    ASSERT_EQ(sorted(second), sorted(first)) << seed;
    if (groups_of(first, 1).size() < 100) continue;
    ASSERT_EQ(second == first, !epoch.settings.shuffle) << seed;
  }
}

TEST(FixedChoice, WithoutShufflingTheOrderIsTheStoredOne) {
  Case epoch = Case{{{3, 0, 5}, {4}}, {.draws = {8, 8}}}.in_order_2(10, {.unit = 20});
  EXPECT_EQ(sequence(epoch), (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 8, 9, 10, 11}));
  epoch.settings.draws = {5, 2};
  EXPECT_TRUE(std::ranges::is_sorted(sequence(epoch)));
}

TEST(FixedChoice, ItStandsForAllOfAFewSortedShards) {
  for (const bool shuffle : {false, true}) {
    Case epoch = large(4, 1024, 1);
    epoch.settings.shuffle = shuffle;
    epoch.settings.sampling = Sampling::kFixed;
    epoch.settings.draws = {5000};
    EXPECT_EQ(groups_of(sequence(epoch), 1024).size(), 256);
  }
}

TEST(Runs, TheReadAheadHoldsEachSampleAndStaysNearTheWindow) {
  constexpr std::uint64_t kWindow = 12'000;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Case epoch = Case::uniform({40}, 24, 1, 1).in_order_2(0, {1000, kWindow});
    if (seed % 4 == 0) epoch.settings.windows[0] = {order::kWholeShards, 8 * kWindow};
    for (std::uint64_t& bytes : epoch.bytes[0]) bytes = 24 * dice.between(20, 1200);
    epoch.settings.seed = epoch.settings.epoch = seed;
    epoch.settings.sampling = static_cast<Sampling>(dice.between(0, 1));
    epoch.settings.draws = {dice.between(1, seed % 3 == 0 ? 10 : 2000)};
    const auto bytes_of = [&](const std::vector<ShardRange>& ranges) {
      std::uint64_t bytes = 0;
      for (const ShardRange& range : ranges) {
        bytes += (range.end - range.begin) * epoch.bytes[0][range.shard] / 24;
      }
      return bytes;
    };
    follow(epoch, [&](const SampleRef& ref, const ReadAhead& read_ahead) {
      const auto has_it = [&](const ShardRange& range) { return is_in(range, ref); };
      ASSERT_TRUE(std::ranges::any_of(read_ahead.current, has_it));
      ASSERT_LE(bytes_of(read_ahead.current), 2 * epoch.settings.windows[0].bytes);
      ASSERT_LE(bytes_of(ranges_of(read_ahead)), 3 * epoch.settings.windows[0].bytes);
      ASSERT_LE(ranges_of(read_ahead).size(), 12 + 2 * epoch.settings.draws[0]);
    });
  }
}

TEST(Runs, ARunIsUsedUpBeforeItLeavesTheListAndNeverComesBack) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Case epoch = Dice(seed).any_case(2);
    epoch.sizes.resize(1);
    epoch.settings.lanes = 1;
    epoch.settings.draws = {epoch.samples(0)};
    using Run = std::pair<std::uint32_t, std::uint32_t>;
    std::map<Run, std::uint64_t> unused;
    std::set<Run> before;
    follow(epoch, [&](const SampleRef& ref, const ReadAhead& read_ahead) {
      std::set<Run> now;
      for (const ShardRange& range : ranges_of(read_ahead)) {
        const Run run{range.shard, range.begin};
        now.insert(run);
        ASSERT_EQ(unused.emplace(run, range.end - range.begin).second, !before.contains(run));
        unused[run] -= is_in(range, ref);
      }
      for (const Run& run : before) ASSERT_TRUE(now.contains(run) || unused[run] == 0);
      before = now;
    });
    for (const auto& [run, samples] : unused) ASSERT_EQ(samples, 0);
  }
}

TEST(Runs, AWholeShardIsInOnePlace) {
  for (const std::uint64_t draws : {1000, 700}) {
    Case epoch = Case::uniform({50}, 20, 1, 1).in_order_2(100, {order::kWholeShards, 14'000});
    epoch.settings.sampling = Sampling::kFixed;
    epoch.settings.draws = {draws};
    std::map<std::uint32_t, ShardRange> ranges;
    follow(epoch, [&](const SampleRef& /*ref*/, const ReadAhead& read_ahead) {
      ASSERT_LE(read_ahead.current.size(), 14);
      for (const ShardRange& range : read_ahead.current) {
        const ShardRange first = ranges.emplace(range.shard, range).first->second;
        ASSERT_TRUE(first.begin == range.begin && first.end == range.end);
      }
    });
    EXPECT_EQ(ranges.size(), 50);
  }
}

TEST(Runs, ALaneKeepsItsShardsThroughEpochsAndAppends) {
  const auto shards = [](std::uint64_t count, std::uint64_t number) {
    Case epoch = Case::uniform({count}, 10, 4, 1).in_order_2(100, {300, 9000});
    epoch.settings.epoch = number;
    return groups_of(flat(rank_batches(epoch, {.ranks = 4, .rank = 1, .batch_size = 5})), 10);
  };
  Distinct both = shards(400, 0);
  EXPECT_EQ(both.size(), 100);
  EXPECT_EQ(shards(400, 1), both);
  both.merge(shards(408, 2));
  EXPECT_LE(both.size(), 108);
}

TEST(Runs, PlacesDoNotMoveToNewShardsTogether) {
  const Case epoch = large(4096, 8192, 1);
  const auto shards_at = [&](std::uint64_t position) {
    Distinct shards;
    order::Order order(epoch.settings, epoch.sizes, {}, position, epoch.bytes);
    const ReadAhead read_ahead = order.read_ahead();
    for (const ShardRange& run : read_ahead.current) shards.insert(run.shard);
    return shards;
  };
  // In steps of one window, through the time that a place takes for two shards.
  Distinct before = shards_at(0);
  for (std::uint64_t window = 1; window <= 128; ++window) {
    const Distinct now = shards_at(window * 65'536);
    ASSERT_LE(std::ranges::count_if(now, [&](auto shard) { return !before.contains(shard); }), 32);
    before = now;
  }
}

TEST(WideMix, ABatchHasMostOfTheLabelsThatAPerfectShuffleGives) {
  for (const std::uint64_t sample_bytes : {8'000, 100'000}) {
    for (const std::uint32_t lanes : {1, 8}) {
      const Case epoch = large(1024, sample_bytes, lanes);
      const std::uint64_t size = epoch.settings.draws[0];
      for (const std::uint64_t start : {0UL, size / 2, size - 256}) {
        EXPECT_GE(groups_of(samples_at(epoch, start, 256), epoch.sizes[0][0]).size(), 170)
            << sample_bytes << " bytes, " << lanes << " lanes, at " << start;
      }
    }
  }
}

TEST(WideMix, NeighbouringPositionsAreIndependent) {
  constexpr std::uint64_t kBins = 16;
  const Numbers all = samples_at(large(1024, 8192, 1), 1'000'000, 40'000);
  // By place in the dataset, and by place in a run.
  for (const std::uint64_t width : {1024 * 8192 / kBins, 1UL}) {
    Numbers bins, counts(kBins);
    for (const std::uint64_t index : all) ++counts[bins.emplace_back(index / width % kBins)];
    for (const std::uint64_t lag : {1, 2, 64, 512}) {
      std::vector<double> pairs(kBins * kBins);
      for (std::size_t i = 0; i < all.size(); ++i) {
        ++pairs[bins[i] * kBins + bins[(i + lag) % all.size()]];
      }
      double chi_square = 0;
      for (std::size_t i = 0; i < pairs.size(); ++i) {
        const double expected = 1.0 * counts[i / kBins] * counts[i % kBins] / all.size();
        chi_square += std::pow(pairs[i] - expected, 2) / expected;
      }
      // 15 * 15 degrees of freedom, within four standard deviations.
      EXPECT_NEAR(chi_square, 225, 85) << width << " at lag " << lag;
    }
  }
}

TEST(WideMix, LargeSamplesAmongSmallOnesComeAllThroughTheEpoch) {
  for (const std::uint64_t window : {100 * kMiB, 1000 * kMiB}) {
    Case epoch = Case::uniform({8}, 100, 1, 1).in_order_2(kMiB, {.bytes = window});
    std::fill_n(epoch.bytes[0].begin() + 4, 4, kMiB);
    const Numbers half = samples_at(epoch, 0, 400);
    EXPECT_NEAR(std::ranges::count_if(half, [](auto index) { return index < 400; }), 200, 90);
  }
}

TEST(Scale, AnyPositionAmongTenTrillionSamplesIsReachedAtOnceInOrder2) {
  constexpr std::uint64_t kSize = 10'000'000'000'000;
  Case epoch = Case::uniform({70'000, 30'000}, 100'000'000, 64, 1).in_order_2(20, {kMiB, 1 << 30});
  for (const std::uint64_t start : {kSize / 3, kSize - 10'000}) {
    const Numbers got = samples_at(epoch, start, 10'000);
    EXPECT_EQ(groups_of(got, 1).size(), 10'000);
    EXPECT_NEAR(std::ranges::count_if(got, [](auto i) { return i < kSize / 10 * 7; }), 7000, 400);
  }
}

TEST(Scale, TheLargestEpochAndEpochNumberDoNotOverflowInOrder2) {
  for (const Sampling sampling : {Sampling::kBalanced, Sampling::kFixed}) {
    for (const std::uint64_t unit : {kMiB, order::kWholeShards}) {
      Case epoch = Case::uniform({301}, UINT32_MAX, 3, 1).in_order_2(1, {unit, 1UL << 33});
      epoch.settings.sampling = sampling;
      epoch.settings.epoch = order::kMaxEpochSize;
      epoch.settings.draws = {order::kMaxEpochSize};
      const Numbers last = samples_at(epoch, order::kMaxEpochSize - 1000, 1000);
      EXPECT_EQ(groups_of(last, 1).size(), 1000);
      EXPECT_LT(std::ranges::max(last), epoch.samples(0));
    }
  }
}

}  // namespace
}  // namespace mdsio::test
