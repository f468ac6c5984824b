// Interleaves streams evenly, in the whole sequence and in each of its lanes at once.
//
// The streams stand end to end on a circle with one point for each position. Position p belongs to
// lane p % lanes, and to the stream at the point (p * step + offset) % size. The step is coprime
// to the size, so each stream gets exactly its count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mdsio::order {

/// A place in the order: the `draw`th sample that a lane takes from a stream.
struct Slot {
  std::uint32_t stream = 0;
  std::uint32_t lane = 0;
  std::uint64_t draw = 0;
};

/// The permutation p -> (p * step + offset) % size. Immutable.
class Rotation {
 public:
  Rotation() = default;
  /// Chooses a step with which any run of positions, and any run of every `stride`th position,
  /// covers the circle evenly. Without a key it is the identity.
  Rotation(std::uint64_t size, std::uint64_t stride, std::optional<std::uint64_t> key);

  std::uint64_t operator()(std::uint64_t position) const;
  /// The point of the position that lies `stride` after the one of `point`.
  std::uint64_t after(std::uint64_t point) const {
    return std::min(point + leap_, point + leap_ - size_);  // Modulo size_, without a branch.
  }
  /// How many of `length` positions, `stride` apart from `first` on, have points in [low, high).
  /// Takes logarithmic time.
  std::uint64_t count(std::uint64_t first, std::uint64_t length, std::uint64_t low,
                      std::uint64_t high) const;

 private:
  std::uint64_t size_ = 1;
  std::uint64_t step_ = 1;
  std::uint64_t leap_ = 0;  // The step between positions that are `stride` apart.
  std::uint64_t offset_ = 0;
};

/// Not thread-safe: locate() remembers where each lane stands, which makes a walk cheap.
class Mix {
 public:
  /// Without a key, the streams come one after the other.
  Mix(const std::vector<std::uint64_t>& counts, std::uint32_t lanes,
      std::optional<std::uint64_t> key);

  std::uint64_t size() const { return bounds_.back(); }
  std::uint32_t stream_at(std::uint64_t position) const;
  /// How many of the positions before `position` belong to both `stream` and `lane`.
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane, std::uint64_t position) const;

  void locate(std::span<const std::uint64_t> positions, std::span<Slot> slots);
  Slot at(std::uint64_t position) {
    Slot slot;
    locate({&position, 1}, {&slot, 1});
    return slot;
  }

 private:
  /// A lane's rows from `begin` up to `end` have been visited in turn; `point` is that of `end`.
  struct Run {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t point = 0;
  };
  /// A stream has `count` of a lane's first `rows` rows.
  struct Count {
    std::uint64_t rows = 0;
    std::uint64_t count = 0;
  };

  std::uint64_t next_draw(std::uint32_t stream, std::uint32_t lane, std::uint64_t row);

  std::uint32_t lanes_;
  std::vector<std::uint64_t> bounds_;  // Of the streams on the circle.
  Rotation rotation_;
  std::vector<Run> runs_;
  std::vector<Count> counts_;
};

/// 0, and then the running sums of `counts`.
std::vector<std::uint64_t> bounds_of(const std::vector<std::uint64_t>& counts);
/// The last i with bounds[i] <= value, which must be below the last bound.
inline std::uint32_t part_at(const std::vector<std::uint64_t>& bounds, std::uint64_t value) {
  // Without branches on the data, which a shuffled walk would mispredict.
  std::size_t first = 0;
  for (std::size_t length = bounds.size() - 1; length > 1; length -= length / 2) {
    first += (bounds[first + length / 2] <= value) * (length / 2);
  }
  return static_cast<std::uint32_t>(first);
}
/// How many of the numbers below `end` leave the remainder `lane`.
inline std::uint64_t in_lane(std::uint64_t end, std::uint64_t lane, std::uint64_t lanes) {
  return (end + lanes - 1 - lane) / lanes;
}

}  // namespace mdsio::order
