// Keyed pseudo-random numbers and permutations, in plain integer arithmetic.
// Checkpoints depend on every bit of these results: a change needs a new version of the order.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace mdsio::order {

__extension__ using Wide = unsigned __int128;

inline constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

/// A bijection in which each input bit affects every output bit.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// The purpose of a key. Different purposes never share a key.
enum class Use : std::uint64_t {
  kMix = 1,
  kShardsToLanes = 2,
  kShardsInLane = 3,
  kWindow = 4,
  kWithinShard = 5,
  kAllotment = 6,
  kEpoch = 7,
  kStream = 8,
  kPass = 9,
  kPlaces = 10,
  kRound = 11,
  kRun = 12,
  kSampleSeed = 13,
  kIndexSeed = 14,
  kSchedule = 15,
  kDocuments = 16,
};

/// A new key from `key` and some numbers.
template <class... Parts>
constexpr std::uint64_t derive(std::uint64_t key, Parts... parts) {
  ((key = scramble(scramble(key + kGolden) + static_cast<std::uint64_t>(parts))), ...);
  return key;
}

/// Turns a key into a number below `bound`.
constexpr std::uint64_t below(std::uint64_t key, std::uint64_t bound) {
  return static_cast<std::uint64_t>(Wide{key} * bound >> 64);
}

/// (a * b + add) / divisor, without overflow on the way.
constexpr std::uint64_t scale(std::uint64_t a, std::uint64_t b, std::uint64_t add,
                              std::uint64_t divisor) {
  return static_cast<std::uint64_t>((Wide{a} * b + add) / divisor);
}

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) { return a / b + (a % b != 0); }

/// A permutation of the numbers below `size`, which is at most 2^53, that needs no table.
///
/// It is a Feistel network on a grid of rows by 2^bits cells, which holds fewer than a row of
/// spare cells. A number that lands in a spare cell goes through the network again.
class Permutation {
 public:
  Permutation() = default;
  Permutation(std::uint64_t size, std::uint64_t key)
      : size_(size),
        key_(key),
        bits_(static_cast<unsigned>(std::bit_width(size)) / 2),
        rows_(static_cast<std::uint32_t>(((size - 1) >> bits_) + 1)) {}

  std::uint64_t operator()(std::uint64_t x) const {
    std::array one{x};
    do {
      network(one);
    } while (one[0] >= size_);
    return one[0];
  }

  /// Permutes several numbers in place. This vectorises, so it is much faster than single calls.
  template <std::size_t N>
  void apply(std::array<std::uint64_t, N>& numbers) const {
    network(numbers);
    for (std::uint64_t& x : numbers) {
      if (x >= size_) [[unlikely]]
        x = (*this)(x);
    }
  }

  /// The same, with a permutation of its own for each number.
  template <std::size_t N>
  static void apply_each(const std::array<const Permutation*, N>& each,
                         std::array<std::uint64_t, N>& numbers) {
    const int rounds = each[0]->rounds();
    if (std::ranges::any_of(each, [&](auto* one) { return one->rounds() != rounds; })) {
      for (std::size_t i = 0; i < N; ++i) numbers[i] = (*each[i])(numbers[i]);
      return;
    }
    std::array<std::uint32_t, N> row, column, rows, columns, low, high;
    for (std::size_t i = 0; i < N; ++i) {
      rows[i] = each[i]->rows_;
      columns[i] = std::uint32_t{1} << each[i]->bits_;
      row[i] = static_cast<std::uint32_t>(numbers[i] >> each[i]->bits_);
      column[i] = static_cast<std::uint32_t>(numbers[i]) & (columns[i] - 1);
      low[i] = static_cast<std::uint32_t>(each[i]->key_);
      high[i] = static_cast<std::uint32_t>(each[i]->key_ >> 32);
    }
    const auto part = [](std::uint32_t x, std::uint32_t bound) {
      return static_cast<std::uint32_t>(std::uint64_t{noise(x)} * bound >> 32);
    };
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t i = 0; i < N; ++i) {
        row[i] += part(column[i] + low[i], rows[i]);
        row[i] = std::min(row[i], row[i] - rows[i]);
      }
      for (std::size_t i = 0; i < N; ++i) {
        column[i] = (column[i] + part(row[i] + high[i], columns[i])) & (columns[i] - 1);
        constexpr auto kLow = static_cast<std::uint32_t>(kGolden);
        low[i] += kLow;
        high[i] += static_cast<std::uint32_t>(kGolden >> 32) + (low[i] < kLow);
      }
    }
    for (std::size_t i = 0; i < N; ++i) {
      numbers[i] = std::uint64_t{row[i]} * columns[i] + column[i];
      if (numbers[i] >= each[i]->size_) numbers[i] = (*each[i])(numbers[i]);
    }
  }

 private:
  // With two rounds, numbers a row apart are measurably correlated. Small grids need more rounds.
  int rounds() const { return bits_ < 6 ? 8 : 3; }

  static std::uint32_t noise(std::uint32_t x) {
    x *= 0x7FEB352D;
    return (x ^ (x >> 15)) * 0x846CA68B;
  }

  template <std::size_t N>
  void network(std::array<std::uint64_t, N>& numbers) const {
    const unsigned bits = bits_;
    const std::uint32_t rows = rows_;
    const std::uint32_t mask = (std::uint32_t{1} << bits) - 1;
    std::array<std::uint32_t, N> row;
    std::array<std::uint32_t, N> column;
    for (std::size_t i = 0; i < N; ++i) {
      row[i] = static_cast<std::uint32_t>(numbers[i] >> bits);
      column[i] = static_cast<std::uint32_t>(numbers[i]) & mask;
    }
    const int rounds = this->rounds();
    std::uint64_t key = key_;
    for (int round = 0; round < rounds; ++round, key += kGolden) {
      const auto low = static_cast<std::uint32_t>(key);
      const auto high = static_cast<std::uint32_t>(key >> 32);
      for (std::size_t i = 0; i < N; ++i) {
        row[i] += static_cast<std::uint32_t>(std::uint64_t{noise(column[i] + low)} * rows >> 32);
        row[i] = std::min(row[i], row[i] - rows);  // Modulo rows, without a branch.
      }
      for (std::size_t i = 0; i < N; ++i) {
        column[i] = (column[i] + (noise(row[i] + high) >> 1 >> (31 - bits))) & mask;
      }
    }
    for (std::size_t i = 0; i < N; ++i) numbers[i] = std::uint64_t{row[i]} << bits | column[i];
  }

  std::uint64_t size_ = 1;
  std::uint64_t key_ = 0;
  unsigned bits_ = 0;
  std::uint32_t rows_ = 1;
};

}  // namespace mdsio::order
