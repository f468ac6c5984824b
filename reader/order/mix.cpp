#include "reader/order/mix.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "reader/order/keyed.h"

namespace mdsio::order {
namespace {

constexpr std::uint64_t kCandidates = 1024;
/// Evenness matters most over ranges of up to this many positions.
constexpr std::uint64_t kShortRange = 2048;

/// The sum of (a * i + b) / m over all i below n, modulo 2^64, by Euclid's algorithm.
std::uint64_t floor_sum(std::uint64_t n, std::uint64_t m, std::uint64_t a, std::uint64_t b) {
  std::uint64_t sum = 0;
  while (n != 0) {
    sum += static_cast<std::uint64_t>(Wide{n} * (n - 1) / 2) * (a / m) + n * (b / m);
    a %= m;
    const Wide top = Wide{a} * n + b % m;
    n = static_cast<std::uint64_t>(top / m);
    b = static_cast<std::uint64_t>(top) - n * m;
    std::swap(a, m);
  }
  return sum;
}

/// Scores how unevenly up to `length` steps cover the circle. The discrepancy of n steps is bounded
/// by the sum of the continued-fraction terms of step / size whose denominators are below n.
std::uint64_t unevenness(std::uint64_t step, std::uint64_t size, std::uint64_t length) {
  std::uint64_t score = 0;
  std::uint64_t before = 0;
  for (std::uint64_t denominator = 1; step != 0 && denominator < length;) {
    const std::uint64_t term = size / step;
    score += std::min(term, length / denominator) * (denominator <= kShortRange ? 4 : 1);
    before = std::exchange(denominator, term * denominator + before);
    size = std::exchange(step, size % step);
  }
  return score;
}

std::uint64_t times(std::uint64_t a, std::uint64_t b, std::uint64_t modulus) {
  return static_cast<std::uint64_t>(Wide{a} * b % modulus);
}

std::uint64_t even_step(std::uint64_t size, std::uint64_t stride, std::uint64_t key) {
  std::pair<std::uint64_t, std::uint64_t> best{UINT64_MAX, 1};
  for (std::uint64_t i = 0; i < std::min(kCandidates, 4 * size); ++i) {
    std::uint64_t step = below(derive(key, i), size);
    while (std::gcd(step, size) != 1) ++step;
    const std::uint64_t score = 2 * unevenness(step, size, size) +
                                unevenness(times(step, stride, size), size, size / stride);
    if (score < best.first) best = {score, step};
  }
  return best.second;
}

}  // namespace

Rotation::Rotation(std::uint64_t size, std::uint64_t stride, std::optional<std::uint64_t> key)
    : size_(std::max<std::uint64_t>(size, 1)) {
  if (key) {
    step_ = even_step(size_, stride, *key);
    offset_ = below(scramble(*key), size_);
  }
  stride_step_ = times(step_, stride, size_);
}

std::uint64_t Rotation::operator()(std::uint64_t position) const {
  return static_cast<std::uint64_t>((Wide{position} * step_ + offset_) % size_);
}

std::uint64_t Rotation::count(std::uint64_t first, std::uint64_t length, std::uint64_t low,
                              std::uint64_t high) const {
  std::uint64_t point = (*this)(first);
  if (length > 64) {
    return floor_sum(length, size_, stride_step_, point + size_ - low) -
           floor_sum(length, size_, stride_step_, point + size_ - high);
  }
  std::uint64_t inside = 0;
  for (; length > 0; --length, point = after(point)) inside += point - low < high - low;
  return inside;
}

Mix::Mix(const std::vector<std::uint64_t>& counts, std::uint32_t lanes,
         std::optional<std::uint64_t> key)
    : Mix(counts, lanes,
          Rotation(bounds_of(counts).back(), lanes, counts.size() > 1 ? key : std::nullopt)) {}

Mix::Mix(const std::vector<std::uint64_t>& counts, std::uint32_t lanes, const Rotation& rotation)
    : lanes_(lanes),
      bounds_(bounds_of(counts)),
      rotation_(rotation),
      walks_(lanes),
      counts_(counts.size() * lanes) {
  for (std::uint32_t lane = 0; lane < lanes; ++lane) walks_[lane].point = rotation_(lane);
}

std::uint64_t Mix::taken(std::uint32_t stream, std::uint32_t lane, std::uint64_t position) const {
  return rotation_.count(lane, in_lane(position, lane, lanes_), bounds_[stream],
                         bounds_[stream + 1]);
}

std::uint32_t Mix::stream_at(std::uint64_t position) const {
  return part_at(bounds_, rotation_(position));
}

inline std::uint64_t Mix::next_draw(std::uint32_t stream, std::uint32_t lane, std::uint64_t row) {
  // If the stream had a row in the current walk, `known.rows` is already past the walk's start.
  const std::uint64_t begin = walks_[lane].begin;
  Count& known = counts_[std::size_t{stream} * lanes_ + lane];
  if (known.rows > row) known = {};
  if (known.rows < begin) {
    known.count += rotation_.count(known.rows * lanes_ + lane, begin - known.rows, bounds_[stream],
                                   bounds_[stream + 1]);
  }
  known.rows = row + 1;
  return known.count++;
}

void Mix::locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) {
  const std::uint64_t lanes = lanes_;
  const bool has_one_stream = bounds_.size() == 2;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    std::uint64_t row = positions[i];
    std::uint32_t lane = 0;
    if (lanes > 1) {
      lane = static_cast<std::uint32_t>(row % lanes);
      row /= lanes;
    }
    if (has_one_stream) {
      ids[i] = {0, lane, row};
      continue;
    }
    Walk& walk = walks_[lane];
    if (row != walk.end) walk = {row, row, rotation_(positions[i])};
    const std::uint32_t stream = part_at(bounds_, walk.point);
    walk.point = rotation_.after(walk.point);
    ++walk.end;
    ids[i] = {stream, lane, next_draw(stream, lane, row)};
  }
}

std::vector<std::uint64_t> bounds_of(const std::vector<std::uint64_t>& counts) {
  std::vector<std::uint64_t> bounds(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), bounds.begin() + 1);
  return bounds;
}

}  // namespace mdsio::order
