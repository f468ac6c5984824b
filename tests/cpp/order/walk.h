// Walks the order as a whole job would.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "reader/order/order.h"

namespace mdsio::test {

using Numbers = std::vector<std::uint64_t>;
/// The sample numbers of each batch.
using Batches = std::vector<Numbers>;

struct Case {
  order::ShardSizes sizes;
  order::Settings settings;
  order::ShardBytes bytes;  // In order 2.

  /// Streams of equal shards, each sample once, shuffled.
  static Case uniform(const Numbers& shards, std::uint32_t samples, std::uint32_t lanes,
                      std::uint64_t block_size);
  /// The same in order 2, with each stream's `window`.
  Case in_order_2(std::uint64_t sample_bytes, order::Window window) const;
  std::uint64_t samples(std::size_t stream) const;
  std::size_t stream_of(std::uint64_t index) const;
  /// How many of `indices` each stream has.
  Numbers make_up(const Numbers& indices) const;
};

/// One rank's batches from `start` on, taken from its workers in turn.
Batches rank_batches(const Case& epoch, order::Layout layout, std::uint64_t start = 0);
/// The global batches from `start` on, each sorted.
Batches global_batches(const Case& epoch, order::Layout layout, std::uint64_t start = 0);
/// The global order.
Numbers sequence(const Case& epoch);
Numbers flat(const Batches& batches);
Numbers sorted(Numbers numbers);
bool is_in(const ShardRange& range, const SampleRef& ref);
/// Both of its lists.
std::vector<ShardRange> ranges_of(const ReadAhead& read_ahead);

/// Seeded, and the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + engine_() % (high - low + 1);
  }
  Case any_case(std::uint64_t version = 1);
  order::Layout any_layout();

 private:
  std::mt19937_64 engine_;
};

}  // namespace mdsio::test
