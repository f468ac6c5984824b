// How well the order mixes, and how few shards it needs.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "tests/cpp/order/walk.h"

namespace mdsio::test {
namespace {

using Shards = std::set<std::uint64_t>;

Shards shards_of(const Numbers& indices, std::uint64_t shard_size) {
  Shards shards;
  for (const std::uint64_t index : indices) shards.insert(index / shard_size);
  return shards;
}

Shards node_shards(const Case& epoch, order::Layout layout, std::uint64_t node) {
  Shards shards;
  for (std::uint64_t i = 0; i < layout.ranks_per_node; ++i) {
    layout.rank = node * layout.ranks_per_node + i;
    shards.merge(shards_of(flat(rank_batches(epoch, layout)), epoch.sizes[0][0]));
  }
  return shards;
}

/// Streams of one shard of 10,000, with the weights of a real mix.
Case weighted(Dice& dice, std::uint32_t lanes) {
  Case epoch = Case::uniform(Numbers(dice.between(2, 8), 1), 10'000, lanes, dice.between(1, 5000));
  epoch.settings.seed = dice.between(0, 1000);
  const bool round = dice.between(0, 1) == 0;
  for (auto& draws : epoch.settings.draws) {
    draws = round ? 2048 * dice.between(1, 2) : dice.between(50, 8000);
  }
  return epoch;
}

TEST(Mixing, EveryThousandSamplesHoldEachShareWithinOnePoint) {
  Dice dice(1);
  for (std::uint32_t lanes = 1; lanes <= 128; ++lanes) {
    const Case epoch = weighted(dice, lanes);
    const Numbers all = sequence(epoch);
    Numbers counts(epoch.sizes.size());
    double worst = 0;
    for (std::size_t i = 0; i < all.size(); ++i) {
      ++counts[all[i] / 10'000];
      if (i >= 1000) --counts[all[i - 1000] / 10'000];
      for (std::size_t stream = 0; i >= 999 && stream < counts.size(); ++stream) {
        const double share = 1000.0 * epoch.settings.draws[stream] / all.size();
        worst = std::max(worst, std::abs(counts[stream] - share));
      }
    }
    ASSERT_LE(worst, 10) << lanes << " lanes";
  }
}

TEST(Mixing, EveryRankGetsItsShareOfEachStream) {
  Dice dice(2);
  for (std::uint32_t lanes = 1; lanes <= 128; ++lanes) {
    Case epoch = weighted(dice, lanes);
    for (auto& draws : epoch.settings.draws) draws *= 2;
    order::Layout layout = dice.any_layout();
    if (lanes % 2 == 0) layout.batch_size = 1;  // Where a regular pattern would show most.
    for (layout.rank = 0; layout.rank < layout.ranks; ++layout.rank) {
      const Numbers own = flat(rank_batches(epoch, layout));
      const Numbers counts = epoch.make_up(own);
      for (std::size_t stream = 0; stream < counts.size(); ++stream) {
        ASSERT_NEAR(1.0 * counts[stream] / own.size(),
                    1.0 * epoch.settings.draws[stream] / epoch.settings.total_draws(), 0.02)
            << lanes << " lanes, rank " << layout.rank << " of " << layout.ranks;
      }
    }
  }
}

TEST(Mixing, TenEqualStreamsAreAllInEveryBatchOf64) {
  const Case epoch = Case::uniform(Numbers(10, 8), 80, 1, 1 << 18);
  for (const Numbers& batch : rank_batches(epoch, {.batch_size = 64})) {
    ASSERT_EQ(std::ranges::count(epoch.make_up(batch), 0), 0);
  }
}

TEST(Mixing, TheLastBatchesDrawOnAsManyShardsAsTheMiddleOnes) {
  for (const std::uint64_t shards : {200, 201}) {
    const Batches batches =
        rank_batches(Case::uniform({shards}, 1000, 1, 20'000), {.batch_size = 64});
    const auto variety = [&](std::size_t first) {
      double sum = 0;
      for (std::size_t i = first; i < first + 20; ++i) sum += shards_of(batches[i], 1000).size();
      return sum / 20;
    };
    EXPECT_GT(variety(batches.size() - 21), 18.5);
    EXPECT_NEAR(variety(batches.size() - 21), variety(batches.size() / 2), 1.5);
  }
}

TEST(Mixing, ABlockSmallerThanAShardStillDrawsOnAllOfTheShard) {
  const Batches batches = rank_batches(Case::uniform({2}, 10'000, 1, 100), {.batch_size = 100});
  EXPECT_GT(shards_of(batches[0], 100).size(), 50);
}

TEST(Mixing, RepeatsOfASampleComeInDifferentPasses) {
  Case epoch = Case::uniform({20}, 100, 1, 200);
  epoch.settings.draws = {6000};
  const Numbers all = sequence(epoch);
  for (std::size_t at = 0; at < 6000; at += 2000) {
    EXPECT_EQ(std::set(all.begin() + at, all.begin() + at + 2000).size(), 2000);
  }
}

TEST(Permutation, EachOrderOfFourIsEquallyLikely) {
  std::map<Numbers, int> seen;
  for (std::uint64_t key = 0; key < 24'000; ++key) {
    const order::Permutation permute(4, order::derive(key, 0));
    ++seen[{permute(0), permute(1), permute(2), permute(3)}];
  }
  ASSERT_EQ(seen.size(), 24);
  for (const auto& [order, count] : seen) EXPECT_NEAR(count, 1000, 130);
}

TEST(Permutation, SeveralAtOnceEqualOneByOneAtAnySize) {
  for (const std::uint64_t size : {16UL, 17UL, 1023UL, 1025UL, 1UL << 32, (1UL << 53) - 5}) {
    const order::Permutation permute(size, order::derive(size, 0));
    std::array<std::uint64_t, 16> numbers{};
    std::iota(numbers.begin(), numbers.end(), size - 16);
    permute.apply(numbers);
    for (std::size_t i = 0; i < 16; ++i) EXPECT_EQ(numbers[i], permute(size - 16 + i));
    EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), 16);
    EXPECT_LT(std::ranges::max(numbers), size);
  }
}

TEST(Permutation, OneForEachNumberEqualsOneByOne) {
  Dice dice(3);
  for (int round = 0; round < 500; ++round) {
    const std::uint64_t most = std::uint64_t{1} << dice.between(0, 53);
    std::array<order::Permutation, 16> permutations;
    std::array<const order::Permutation*, 16> each{};
    std::array<std::uint64_t, 16> numbers{}, expected{};
    for (std::size_t i = 0; i < 16; ++i) {
      const std::uint64_t size = dice.between(most / 8 + 1, most);
      each[i] = &(permutations[i] = {size, order::derive(size, round, i)});
      numbers[i] = dice.between(0, size - 1);
      expected[i] = permutations[i](numbers[i]);
    }
    order::Permutation::apply_each(each, numbers);
    ASSERT_EQ(numbers, expected);
  }
}

TEST(Permutation, NeighboursLandIndependently) {
  constexpr std::uint64_t kBins = 32;
  for (const std::uint64_t size : {20'000, 65'536, 300'007}) {
    const order::Permutation permute(size, order::derive(size, 0));
    for (const std::uint64_t lag : {1, 128, 256, 512}) {
      std::vector<double> pairs(kBins * kBins);
      for (std::uint64_t i = 0; i + lag < size; ++i) {
        ++pairs[permute(i) * kBins / size * kBins + permute(i + lag) * kBins / size];
      }
      const double expected = 1.0 * (size - lag) / pairs.size();
      double chi_square = 0;
      for (const double count : pairs) chi_square += std::pow(count - expected, 2) / expected;
      // 31 * 31 degrees of freedom, within four standard deviations.
      EXPECT_NEAR(chi_square, 961, 176) << size << " at lag " << lag;
    }
  }
}

TEST(Sampling, WithoutShufflingTheOrderIsTheStoredOne) {
  Case epoch{{{3, 0, 5}, {4}}, {.draws = {8, 8}}};
  EXPECT_EQ(sequence(epoch), (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 8, 9, 10, 11}));
  epoch.settings.draws = {5, 2};
  EXPECT_TRUE(std::ranges::is_sorted(sequence(epoch)));
}

TEST(Sampling, BalancedTakesEverySampleEquallyOftenAndFixedTheSameOnes) {
  Case epoch{{{7, 30, 13}}, {.shuffle = true, .block_size = 10, .draws = {15}}};
  Numbers times(50);
  for (epoch.settings.epoch = 0; epoch.settings.epoch < 2000; ++epoch.settings.epoch) {
    for (const std::uint64_t index : sequence(epoch)) ++times[index];
  }
  for (const std::uint64_t count : times) EXPECT_NEAR(count, 600, 85);

  epoch.settings.sampling = Sampling::kFixed;
  const Numbers first = sequence(epoch);
  ++epoch.settings.epoch;
  EXPECT_NE(sequence(epoch), first);
  EXPECT_EQ(sorted(sequence(epoch)), sorted(first));
}

TEST(Sampling, APartOfPeriodicDataIsNotInStepWithIt) {
  for (const bool shuffle : {false, true}) {
    const Numbers half = sequence({{{2000}}, {.shuffle = shuffle, .draws = {1000}}});
    EXPECT_NEAR(std::ranges::count_if(half, [](auto index) { return index % 2 == 0; }), 500, 70);
  }
}

TEST(Sampling, GranularityTakesFromFewerShards) {
  Case epoch = Case::uniform({100}, 100, 1, 1000);
  epoch.settings.draws = {1000};
  for (const auto& [granularity, shards] : {std::pair{1, 100}, {50, 20}, {100, 10}, {5000, 10}}) {
    epoch.settings.granularity = granularity;
    EXPECT_EQ(shards_of(sequence(epoch), 100).size(), shards);
  }
}

TEST(Locality, FourNodesWithFourLanesEachNeedTheirShareOf400Shards) {
  const Case epoch = Case::uniform({400}, 51, 4, 1 << 18);
  for (std::uint64_t node = 0; node < 4; ++node) {
    EXPECT_LE(node_shards(epoch, {.ranks = 8, .ranks_per_node = 2, .batch_size = 7}, node).size(),
              101);
  }
}

TEST(Locality, EveryBatchingMethodKeepsNodesToTheirLanes) {
  for (int method = 0; method < 4; ++method) {
    Case epoch = Case::uniform({250, 150}, 51, 4, 500);
    epoch.settings.batching = static_cast<Batching>(method);
    std::size_t needed = 0;
    for (std::uint64_t node = 0; node < 4; ++node) {
      needed += node_shards(epoch, {.ranks = 8, .ranks_per_node = 2, .batch_size = 5}, node).size();
    }
    EXPECT_LE(needed, 410) << method;
  }
}

TEST(Locality, LanesAndNodesNeedNotDivideEachOther) {
  const Case epoch = Case::uniform({1280}, 20, 128, 1 << 18);
  for (const std::uint64_t batch_size : {1, 16}) {
    const order::Layout layout{.ranks = 12, .ranks_per_node = 2, .batch_size = batch_size};
    for (std::uint64_t node = 0; node < 6; ++node) {
      EXPECT_LE(node_shards(epoch, layout, node).size(), 1.1 * 1280 / 6);
    }
  }
}

TEST(Locality, ANodeKeepsItsShardsThroughEpochsAndAppends) {
  Case epoch = Case::uniform({400}, 10, 4, 100);
  const order::Layout layout{.ranks = 4, .batch_size = 5};
  const Shards first = node_shards(epoch, layout, 1);
  epoch.settings.epoch = 1;
  EXPECT_EQ(node_shards(epoch, layout, 1), first);
  Shards both = node_shards(Case::uniform({408}, 10, 4, 100), layout, 1);
  both.insert(first.begin(), first.end());
  EXPECT_LE(both.size(), 108);
}

TEST(Scale, TheEndOfAnEpochOfATrillionSamplesIsReachedAtOnce) {
  Case epoch = Case::uniform({700, 300}, 1'000'000'000, 64, 1 << 18);
  for (int method = 0; method < 4; ++method) {
    epoch.settings.batching = static_cast<Batching>(method);
    epoch.settings.legs.clear();
    const order::Layout layout{.batch_size = 100};
    order::fit_legs(epoch.settings, layout, 0);
    const Numbers last = flat(rank_batches(epoch, layout, 1'000'000'000'000 - 10'000));
    EXPECT_EQ(std::set(last.begin(), last.end()).size(), 10'000);
    EXPECT_NEAR(std::ranges::count_if(last, [](auto index) { return index < 700'000'000'000; }),
                7000, 400);
  }
}

}  // namespace
}  // namespace mdsio::test
