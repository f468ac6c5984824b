// One pass of order 2: one lane goes once through its samples of one stream.
//
// 1. The lane's shards are permuted, and laid end to end.
// 2. Each shard is cut into runs of neighbouring samples, and each run is permuted in itself.
// 3. The whole is cut into places, as many as there are runs in a window. They differ in length by
//    up to an eighth, so that they do not all move on to new runs or shards together.
// 4. Each round takes the same share of every place, about an eighth of a run. RunDraws permutes
//    the round. If all runs fit into the window, there is one round, and so a perfect shuffle.
//
// So one run of each place is in use at a time, and each place is read from its start to its end.
// Immutable.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "reader/order/sample_source.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// Neighbouring samples of one shard. There is at least one, and at least one byte for each.
struct Portion {
  std::uint64_t shard_start = 0;  ///< The index of the shard's first sample.
  std::uint32_t shard = 0;
  std::uint32_t first = 0;
  std::uint32_t samples = 0;
  std::uint64_t bytes = 0;
};

/// What one round takes of one run: `count` of its permuted samples, after the first `skip`.
struct RunShare {
  ShardRange run;
  std::uint64_t shard_start = 0;
  std::uint32_t skip = 0;
  std::uint32_t count = 0;
};

class Pass {
 public:
  /// `window` is the lane's own. Without a key, the samples keep their order.
  Pass(std::span<const Portion> portions, Window window, std::optional<std::uint64_t> key);

  /// The samples that the rounds before `round` take.
  std::uint64_t taken_before(std::uint64_t round) const;
  /// The round that takes the `draw`th sample.
  std::uint64_t round_of(std::uint64_t draw) const;
  /// Sets `shares` to what `round` takes, which can be nothing where samples are large. A run that
  /// is begun and not finished always has a share, if only an empty one, so that it stays in
  /// memory.
  void list(std::uint64_t round, std::vector<RunShare>& shares) const;

 private:
  // An offset counts the bytes of the portions, end to end. A position counts their samples.
  std::uint64_t position_at(std::uint64_t offset) const;
  std::uint64_t offset_of(std::uint64_t position) const;
  std::uint64_t reached(std::size_t place, std::uint64_t round) const;
  std::uint64_t runs_in(const Portion& portion) const;
  void cut_at_runs();
  void cut_unevenly(std::uint64_t places, std::uint64_t key);

  std::uint64_t unit_;
  std::vector<Portion> portions_;
  std::vector<std::uint64_t> offsets_{0}, positions_{0};  // The bounds of the portions.
  std::vector<std::uint64_t> places_{0};                  // Their bounds, as offsets.
  std::uint64_t rounds_ = 1;
};

}  // namespace mdsio::order
