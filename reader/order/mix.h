// Interleaves streams evenly, both in the whole epoch and within each lane.
//
// The streams lie end to end on a circle that has one point for each position. Position p belongs
// to the stream at the point (p * step + offset) % size. The step is coprime to the size, so each
// stream gets exactly its count. A position's row is its index within its lane, p / lanes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mdsio::order {

/// Identifies a draw: the `draw`th sample that `lane` takes from `stream`.
struct DrawId {
  std::uint32_t stream = 0;
  std::uint32_t lane = 0;
  std::uint64_t draw = 0;
};

/// The permutation p -> (p * step + offset) % size. Immutable.
class Rotation {
 public:
  Rotation() = default;
  /// Chooses a step such that consecutive positions, and also every `stride`th position, cover the
  /// circle evenly. Without a key it is the identity.
  Rotation(std::uint64_t size, std::uint64_t stride, std::optional<std::uint64_t> key);

  std::uint64_t operator()(std::uint64_t position) const;
  /// Given the point of position p, returns that of p + stride.
  std::uint64_t after(std::uint64_t point) const {
    return std::min(point + stride_step_,
                    point + stride_step_ - size_);  // Modulo size_, without a branch.
  }
  /// How many of `length` positions, `stride` apart from `first` on, have points in [low, high).
  /// Takes logarithmic time.
  std::uint64_t count(std::uint64_t first, std::uint64_t length, std::uint64_t low,
                      std::uint64_t high) const;

 private:
  std::uint64_t size_ = 1;
  std::uint64_t step_ = 1;
  std::uint64_t stride_step_ = 0;  // The step between positions that are `stride` apart.
  std::uint64_t offset_ = 0;
};

/// Not thread-safe: locate() caches its place in each lane, which makes sequential access cheap.
class Mix {
 public:
  /// Without a key, the streams come one after the other.
  Mix(const std::vector<std::uint64_t>& counts, std::uint32_t lanes,
      std::optional<std::uint64_t> key);
  /// With a rotation of the sum of `counts` points, and a stride of `lanes`. Positions past that
  /// sum go round the circle again.
  Mix(const std::vector<std::uint64_t>& counts, std::uint32_t lanes, const Rotation& rotation);

  std::uint64_t size() const { return bounds_.back(); }
  std::uint32_t stream_at(std::uint64_t position) const;
  /// How many of the positions before `position` belong to both `stream` and `lane`.
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane, std::uint64_t position) const;

  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids);
  DrawId at(std::uint64_t position) {
    DrawId id;
    locate({&position, 1}, {&id, 1});
    return id;
  }

 private:
  /// The rows [begin, end) of a lane, which were visited consecutively. `point` is that of `end`.
  struct Walk {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t point = 0;
  };
  /// Of a lane's first `rows` rows, `count` belong to the stream.
  struct Count {
    std::uint64_t rows = 0;
    std::uint64_t count = 0;
  };

  std::uint64_t next_draw(std::uint32_t stream, std::uint32_t lane, std::uint64_t row);

  std::uint32_t lanes_;
  std::vector<std::uint64_t> bounds_;  // Of the streams on the circle.
  Rotation rotation_;
  std::vector<Walk> walks_;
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
/// How many of the positions below `end` are in `lane`.
inline std::uint64_t in_lane(std::uint64_t end, std::uint64_t lane, std::uint64_t lanes) {
  return (end + lanes - 1 - lane) / lanes;
}

}  // namespace mdsio::order
