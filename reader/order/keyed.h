// Keyed pseudo-random numbers and permutations, in plain integer arithmetic.
// Checkpoints depend on every bit of these results: a change needs a new kOrderVersion.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace mdsio::order {

__extension__ using Wide = unsigned __int128;

inline constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

/// A bijection in which each bit of the input reaches every bit of the output.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// What a key is for, so that no two uses share one.
enum class Use : std::uint64_t {
  kMix = 1,
  kShardsToLanes = 2,
  kShardsInLane = 3,
  kWindow = 4,
  kWithinShard = 5,
  kAllotment = 6,
  kEpoch = 7,
  kStream = 8,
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

/// A permutation of the numbers below `size` that needs no table.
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
        rows_(((size - 1) >> bits_) + 1),
        passes_(size < kSmall ? 8 : 3) {}

  std::uint64_t operator()(std::uint64_t x) const {
    const std::uint64_t mask = (std::uint64_t{1} << bits_) - 1;
    do {
      std::uint64_t row = x >> bits_;
      std::uint64_t column = x & mask;
      std::uint64_t key = key_;
      for (unsigned pass = 0; pass < passes_; ++pass) {
        row += noise(column + (key += kGolden)) * rows_ >> 32;
        row = std::min(row, row - rows_);  // Modulo rows_, without a branch.
        column = (column + noise(row + (key += kGolden))) & mask;
      }
      x = row << bits_ | column;
    } while (x >= size_);
    return x;
  }

 private:
  /// A small grid needs more passes before all its permutations are about equally likely.
  static constexpr std::uint64_t kSmall = 1024;

  /// 32 bits.
  static std::uint64_t noise(std::uint64_t x) {
    x *= 0xBF58476D1CE4E5B9;
    return (x ^ (x >> 32)) * 0x94D049BB133111EB >> 32;
  }

  std::uint64_t size_ = 1;
  std::uint64_t key_ = 0;
  unsigned bits_ = 0;
  std::uint64_t rows_ = 1;
  unsigned passes_ = 0;
};

}  // namespace mdsio::order
