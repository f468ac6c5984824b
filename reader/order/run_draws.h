// Order 2: maps each of a stream's draws to a sample, for one epoch. settings.h defines the terms.
//
// 1. The shards are laid end to end, in an order that only the seed decides, and cut into one part
//    for each lane. So a lane keeps its shards from epoch to epoch, and nearly all of them after an
//    append.
// 2. The stream is an endless sequence of passes, and the parts take turns in it. An epoch takes
//    its draws from a cursor on: where the epoch before it ended.
// 3. With fixed sampling, an epoch is whole passes instead, and then one over a fixed choice of
//    samples.
// 4. What the parts supply to the epoch is laid end to end, and cut into the epoch's lanes. The two
//    cuts differ by a few samples, unless the batching method keeps a stream out of some lanes.
// 5. A Pass gives a part's samples in rounds, and each round is permuted.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "reader/order/keyed.h"
#include "reader/order/pass.h"

namespace mdsio::order {

/// Not thread-safe: it caches the round that each lane is in.
class RunDraws {
 public:
  /// How far read_ahead() looks: half a run, or without shuffling, where a run is a shard, two.
  static constexpr std::size_t kRoundsAhead = 4, kRoundsAheadInOrder = 16;

  /// `sizes` and `bytes` are of the stream's shards, and `first` is its first sample. `lane_sizes`
  /// add up to the stream's draws.
  RunDraws(const Settings& settings, std::uint32_t stream, const std::vector<std::uint32_t>& sizes,
           const std::vector<std::uint64_t>& bytes, SampleRef first,
           const std::vector<std::uint64_t>& lane_sizes);

  SampleRef at(std::uint32_t lane, std::uint64_t draw);
  /// The number of the pass that `draw` is in. That over a fixed choice is the same in all epochs.
  std::uint64_t pass_at(std::uint32_t lane, std::uint64_t draw) const;

  /// The runs of the round that holds `draw`, and then those that each of the next few rounds adds.
  const std::vector<std::vector<ShardRange>>& read_ahead(std::uint32_t lane, std::uint64_t draw);

 private:
  static constexpr std::size_t kAtOnce = 16;

  /// Portions, cut into one part for each lane.
  struct Tape {
    std::vector<Portion> portions;
    std::vector<std::size_t> parts{0};  // Their bounds in `portions`.
    std::uint64_t samples = 0;
  };
  /// One round. Draws are counted through all lanes here.
  struct Round {
    std::shared_ptr<const Pass> pass;
    std::uint64_t pass_key = 0;
    std::uint64_t number = 0;
    std::uint64_t taken_before = 0;    // In its pass.
    std::uint64_t begin = 0, end = 0;  // The draws that it fills.
    std::uint64_t skip = 0;            // Its samples before `begin`, which an earlier epoch had.
    std::vector<RunShare> shares;
    std::vector<std::uint64_t> bounds{0};  // Of the shares.
    std::vector<Permutation> within_runs;
    Permutation permutation;

    bool holds(std::uint64_t draw) const { return draw - begin < end - begin; }
  };
  struct Lane {
    // After a change of batch size, two of the new lanes can read at different draws of this one.
    std::array<Round, 2> rounds;  // The last used first.
    std::uint64_t last_draw = 0, in_a_row = 0;
    std::array<SampleRef, kAtOnce> known;  // The samples of the draws just before `known_end`.
    std::uint64_t known_end = 0;
    std::uint64_t listed_begin = 0, listed_end = 0;
    std::vector<std::vector<ShardRange>> listed;
  };

  Tape cut(const std::vector<Portion>& portions) const;
  Lane& lane_state(std::uint32_t lane);
  Round& round_at(Lane& lane, std::uint64_t draw) const;
  void move_to(Round& round, std::uint64_t draw) const;
  void fill(Round& round, std::uint64_t number, std::uint64_t taken_before) const;
  std::pair<std::size_t, std::uint64_t> locate(const Round& round, std::uint64_t draw) const;
  void look_up(const Round& round, std::uint64_t draw,
               std::array<SampleRef, kAtOnce>& samples) const;

  bool shuffle_;
  std::uint64_t key_;
  std::uint32_t first_shard_;
  Window window_;  // Of one lane.
  Tape whole_, chosen_;
  std::uint64_t first_pass_ = 0;
  std::uint64_t cursor_ = 0;                // Within that pass.
  std::uint64_t chosen_pass_ = UINT64_MAX;  // The epoch's pass over `chosen_`, from 0.
  std::vector<std::uint64_t> supply_;       // The bounds of the parts, among the epoch's draws.
  std::vector<std::uint64_t> demand_;       // Those of the lanes.
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace mdsio::order
