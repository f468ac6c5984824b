// Which sample each of a stream's draws is, for one epoch.
//
// 1. Each shard is allotted its draws: all its samples for each whole repeat, and its part of the
//    rest.
// 2. The shards stand on a tape, in an order that the seed alone decides, and the tape is cut into
//    lanes. So a lane keeps its shards from epoch to epoch, and nearly all of them after an append.
// 3. Each epoch permutes the shards within each lane.
// 4. The repeats of a sample stand side by side on the tape. A lane goes along its part in several
//    passes, each taking every nth draw, which puts them far apart.
// 5. The lane is cut into even windows, and each window is permuted.
#pragma once

#include <cstdint>
#include <vector>

#include "reader/order/keyed.h"
#include "reader/order/settings.h"
#include "reader/source.h"

namespace mdsio::order {

/// Not thread-safe: at() remembers each lane's window.
class Draws {
 public:
  /// `sizes` are the stream's shards, and `first` is its first sample. `lane_sizes` add up to the
  /// stream's draws. Each lane has `windows` windows, where it has so many draws.
  Draws(const Settings& settings, std::uint32_t stream, const std::vector<std::uint32_t>& sizes,
        SampleRef first, const std::vector<std::uint64_t>& lane_sizes, std::uint64_t windows);

  SampleRef at(std::uint32_t lane_number, std::uint64_t draw) {
    Lane& lane = lanes_[lane_number];
    if (shuffle_) {
      if (draw - lane.window.begin >= lane.window.size) enter(lane_number, draw);
      draw = lane.window.begin + lane.permutation(draw - lane.window.begin);
    }
    const std::uint64_t spot = lane.begin + (passes_ == 1 ? draw : in_pass(lane, draw));
    const Piece& piece = pieces_[piece_at(spot)];
    const std::uint64_t offset = spot - piece.begin;
    // A shard that lies wholly in this window has been shuffled enough.
    const std::uint64_t lead = piece.begin - lane.begin - lane.window.begin;
    const bool stored =
        piece.plain && lead < lane.window.size && piece.samples <= lane.window.size - lead;
    const auto sample = static_cast<std::uint32_t>(stored ? offset : pick(piece, offset));
    return {piece.first_index + sample, piece.shard, sample};
  }

  std::uint64_t lane_size(std::uint32_t lane) const { return lanes_[lane].size; }

  /// Appends the shards of the window that holds `draw` to `current`, and those that follow to
  /// `next`. They may repeat. Without shuffling, a window is a shard.
  void forecast(std::uint32_t lane, std::uint64_t draw, Forecast& forecast) const;

 private:
  struct Span {
    std::uint64_t begin = 0;
    std::uint64_t size = 0;
  };
  /// The draws of one shard that belong to one lane.
  struct Piece {
    std::uint64_t begin = 0;  // On the tape.
    std::uint64_t size = 0;
    std::uint64_t skip = 0;   // The shard's draws in earlier lanes.
    std::uint64_t draws = 0;  // The shard's draws in all lanes.
    std::uint64_t first_index = 0;
    std::uint32_t shard = 0;
    std::uint32_t samples = 0;
    bool plain = false;  // It is the whole shard, each sample once.
  };
  struct Lane {
    std::uint64_t begin = 0;  // On the tape.
    std::uint64_t size = 0;
    Span window;
    Permutation permutation;
  };

  std::size_t piece_at(std::uint64_t spot) const {
    std::size_t at = guide_[spot >> guide_shift_];
    while (spot - pieces_[at].begin >= pieces_[at].size) ++at;
    return at;
  }

  void cut(const std::vector<Piece>& shards, const std::vector<std::uint64_t>& lane_sizes);
  void build_guide(std::uint64_t draws);
  Span window_of(const Lane& lane, std::uint64_t draw) const;
  void enter(std::uint32_t lane, std::uint64_t draw);
  std::uint64_t in_pass(const Lane& lane, std::uint64_t draw) const;
  std::uint64_t pick(const Piece& piece, std::uint64_t offset) const;
  std::size_t list_shards(const Lane& lane, Span draws, std::vector<std::uint32_t>& out) const;

  bool shuffle_;
  std::uint64_t epoch_key_;
  std::uint64_t sampling_key_;  // Changes with the epoch only if the choice of samples does.
  std::uint32_t first_shard_;
  std::uint64_t windows_;
  std::uint64_t passes_ = 1;
  std::vector<Piece> pieces_;
  std::vector<Lane> lanes_;
  std::vector<std::uint32_t> guide_;  // The piece at each multiple of 2^guide_shift_.
  unsigned guide_shift_ = 0;
};

}  // namespace mdsio::order
