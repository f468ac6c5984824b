// Order 1: maps each of a stream's draws to a sample, for one epoch. settings.h defines the terms.
//
// 1. Each shard is allotted its draws: all its samples for each full repeat, and its part of the
//    rest.
// 2. The shards' draws are laid end to end, in an order that only the seed decides. This sequence,
//    the tape, is cut into lanes. So a lane keeps its shards from epoch to epoch, and nearly all
//    of them after an append.
// 3. Each epoch permutes the shards within each lane.
// 4. The repeats of a sample are adjacent on the tape. A lane traverses its part in several passes,
//    each taking every nth draw, which puts the repeats far apart.
// 5. Each pass is cut into windows of equal size, and each window is permuted.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "reader/order/keyed.h"
#include "reader/order/sample_source.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// Not thread-safe: at() computes and caches a few draws ahead in each lane.
class Draws {
 public:
  /// `sizes` are the stream's shards, and `first` is its first sample. `lane_sizes` add up to the
  /// stream's draws.
  Draws(const Settings& settings, std::uint32_t stream, const std::vector<std::uint32_t>& sizes,
        SampleRef first, const std::vector<std::uint64_t>& lane_sizes);

  SampleRef at(std::uint32_t lane_number, std::uint64_t draw) {
    const LaneState& lane = lanes_[lane_number];
    if (draw - lane.ready.begin >= lane.ready.size) refill_cursor(lane_number, draw);
    return lane.cursor->refs[draw - lane.ready.begin];
  }

  /// Appends the shards of the window that holds `draw` to `read_ahead.current`, and those that
  /// follow to `read_ahead.next`. Shards may repeat. Without shuffling, a window is a shard.
  void read_ahead(std::uint32_t lane, std::uint64_t draw, ReadAhead& read_ahead) const;

 private:
  static constexpr std::size_t kAhead = 16;

  struct Span {
    std::uint64_t begin = 0;
    std::uint64_t size = 0;
  };
  /// The draws of one shard that belong to one lane.
  struct Portion {
    std::uint64_t begin = 0;  // On the tape.
    std::uint64_t size = 0;
    std::uint64_t skip = 0;   // The shard's draws in earlier lanes.
    std::uint64_t draws = 0;  // The shard's draws in all lanes.
    std::uint64_t key = 0;    // For choosing and permuting within the shard.
    std::uint64_t first_index = 0;
    std::uint32_t shard = 0;
    std::uint32_t samples = 0;
    bool plain = false;  // It is the whole shard, each sample once.

    ShardRange whole_shard() const { return {shard, 0, samples, samples}; }
  };
  struct DrawWindow {
    Span draws;
    std::uint64_t tape_begin = 0;  // On the tape. The others follow `passes_` apart.
  };
  struct Cursor {
    DrawWindow window;
    Permutation permutation;
    std::array<SampleRef, kAhead> refs;
  };
  struct LaneState {
    Span tape;
    Span ready;  // The draws that the cursor holds.
    std::unique_ptr<Cursor> cursor;
  };

  std::size_t portion_at(std::uint64_t tape_offset) const {
    std::size_t at = guide_[tape_offset >> guide_shift_];
    while (tape_offset - portions_[at].begin >= portions_[at].size) ++at;
    return at;
  }

  void cut(const std::vector<Portion>& shards, const std::vector<std::uint64_t>& lane_sizes);
  void build_guide(std::uint64_t draws);
  DrawWindow window_of(const LaneState& lane, std::uint64_t draw) const;
  void refill_cursor(std::uint32_t lane, std::uint64_t draw);
  template <std::size_t N>
  void look_up(Cursor& cursor, std::uint64_t first) const;
  std::uint64_t sample_of(const Portion& portion, std::uint64_t draw) const;
  std::size_t list_shards(const DrawWindow& window, std::vector<ShardRange>& out) const;

  bool shuffle_;
  std::uint64_t epoch_key_;
  std::uint64_t passes_ = 1;
  std::uint64_t windows_ = 1;  // In each pass.
  std::vector<Portion> portions_;
  std::vector<LaneState> lanes_;
  std::vector<std::uint32_t> guide_;  // The portion at each multiple of 2^guide_shift_.
  unsigned guide_shift_ = 0;
};

/// The number of windows in each of a stream's `passes` through a lane. One window of every stream
/// adds up to between one and two times the shuffle block size, unless the passes are shorter.
std::uint64_t windows_per_pass(const Settings& settings, std::uint64_t passes);

}  // namespace mdsio::order
