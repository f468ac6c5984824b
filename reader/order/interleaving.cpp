#include "reader/order/interleaving.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "reader/order/keyed.h"

namespace mdsio::order {
namespace {

using Counts = std::vector<std::uint64_t>;
using Key = std::optional<std::uint64_t>;

std::uint64_t sum(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

Counts in_groups(Counts counts, std::uint64_t group) {
  for (std::uint64_t& count : counts) count = divide_up(count, group);
  return counts;
}

/// Maps a draw at or past `count`, which is padding, to a draw of the batch before.
std::uint64_t padded(std::uint64_t draw, std::uint64_t count, std::uint64_t group) {
  if (draw < count) return draw;
  return draw >= group ? draw - group : draw % count;
}

class Random final : public Interleaving {
 public:
  Random(const Counts& counts, std::uint32_t lanes, Key key)
      : lanes_(lanes), mix_(counts, lanes, key) {}

  std::uint64_t size() const override { return mix_.size(); }
  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) override {
    mix_.locate(positions, ids);
  }
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane,
                      std::uint64_t position) const override {
    return mix_.taken(stream, lane, position);
  }
  std::uint64_t first_lane(std::uint64_t position) const override { return position % lanes_; }

 private:
  std::uint32_t lanes_;
  Mix mix_;
};

/// Interleaves whole steps, each from one stream. A stream's draws cycle through the lanes.
class PerStream final : public Interleaving {
 public:
  PerStream(const Counts& counts, std::uint32_t lanes, Key key, std::uint64_t group)
      : counts_(counts), lanes_(lanes), group_(group), steps_(in_groups(counts, group), 1, key) {}

  std::uint64_t size() const override { return steps_.size() * group_; }
  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) override {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (const std::uint64_t step = positions[i] / group_; step != step_) {
        step_ = step;
        batch_ = steps_.at(step);
      }
      const std::uint64_t draw =
          padded(batch_.draw * group_ + positions[i] % group_, counts_[batch_.stream], group_);
      ids[i] = {batch_.stream, static_cast<std::uint32_t>(draw % lanes_), draw / lanes_};
    }
  }
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane,
                      std::uint64_t position) const override {
    const std::uint64_t step = position / group_;
    std::uint64_t draws = steps_.taken(stream, 0, step) * group_;
    if (position % group_ != 0 && steps_.stream_at(step) == stream) draws += position % group_;
    return in_lane(std::min(draws, counts_[stream]), lane, lanes_);
  }
  std::uint64_t first_lane(std::uint64_t position) const override {
    const std::uint64_t step = position / group_;
    return steps_.taken(steps_.stream_at(step), 0, step) * group_ % lanes_;
  }

 private:
  Counts counts_;
  std::uint32_t lanes_;
  std::uint64_t group_;
  Mix steps_;
  std::uint64_t step_ = UINT64_MAX;
  DrawId batch_;  // Of step_.
};

/// Interleaves the batches of single ranks in the way that Random interleaves samples.
class DevicePerStream final : public Interleaving {
 public:
  DevicePerStream(const Counts& counts, std::uint32_t lanes, Key key, std::uint64_t group)
      : lanes_(lanes), group_(group), batches_(in_groups(counts, group), lanes, key) {
    for (std::uint32_t stream = 0; stream < counts.size(); ++stream) {
      std::uint64_t open = counts[stream];
      for (std::uint32_t lane = 0; lane < lanes; ++lane) {
        counts_.push_back(std::min(open, batches_.taken(stream, lane, batches_.size()) * group));
        open -= counts_.back();
      }
    }
  }

  std::uint64_t size() const override { return batches_.size() * group_; }
  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) override {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (const std::uint64_t number = positions[i] / group_; number != number_) {
        number_ = number;
        batch_ = batches_.at(number);
      }
      ids[i] = batch_;
      ids[i].draw = padded(batch_.draw * group_ + positions[i] % group_,
                           count(batch_.stream, batch_.lane), group_);
    }
  }
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane,
                      std::uint64_t position) const override {
    const std::uint64_t number = position / group_;
    std::uint64_t draws = batches_.taken(stream, lane, number) * group_;
    if (position % group_ != 0 && number % lanes_ == lane && batches_.stream_at(number) == stream) {
      draws += position % group_;
    }
    return std::min(draws, count(stream, lane));
  }
  std::uint64_t grain() const override { return group_; }
  std::uint64_t first_lane(std::uint64_t position) const override {
    return position / group_ % lanes_;
  }

 private:
  std::uint64_t count(std::uint32_t stream, std::uint32_t lane) const {
    return counts_[std::size_t{stream} * lanes_ + lane];
  }

  std::uint32_t lanes_;
  std::uint64_t group_;
  Mix batches_;
  Counts counts_;
  std::uint64_t number_ = UINT64_MAX;
  DrawId batch_;  // Of number_.
};

/// The full steps are the rows of a table, and column c belongs to lane c % lanes. The streams fill
/// it one after the other, column by column, so each has the same count in every row, give or take
/// one. Rotations then spread the columns and rows. A short last step is mixed separately.
class Stratified final : public Interleaving {
 public:
  Stratified(const Counts& counts, std::uint32_t lanes, std::uint64_t key, std::uint64_t group)
      : Stratified(counts, last_step_counts(counts, group), lanes, key, group) {}

  std::uint64_t size() const override { return rows_ * group_ + last_step_.size(); }
  void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) override {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const std::uint64_t row = positions[i] / group_;
      const std::uint64_t column = positions[i] % group_;
      const std::uint32_t stream = row < rows_
                                       ? part_at(bounds_, across_(column) * rows_ + down_(row))
                                       : last_step_.stream_at(column);
      const auto lane = static_cast<std::uint32_t>(column % lanes_);
      ids[i] = {stream, lane, taken(stream, lane, positions[i])};
    }
  }
  std::uint64_t taken(std::uint32_t stream, std::uint32_t lane,
                      std::uint64_t position) const override {
    const std::uint64_t row = position / group_;
    const std::uint64_t column = position % group_;
    const std::uint64_t reached = row < rows_ ? column : 0;
    const Cell& cell = cells_[std::size_t{stream} * lanes_ + lane];
    std::uint64_t count = row * cell.whole.size() +
                          (std::ranges::lower_bound(cell.whole, reached) - cell.whole.begin());
    for (const SharedColumn& shared : cell.shared) {
      const std::uint64_t rows = row + (shared.column < reached);
      if (rows != shared.rows) {
        shared.rows = rows;
        shared.count = down_.count(0, rows, shared.low, shared.high);
      }
      count += shared.count;
    }
    return row < rows_ ? count : count + last_step_.taken(stream, lane, column);
  }
  std::uint64_t first_lane(std::uint64_t /*position*/) const override { return 0; }

 private:
  /// A column that several streams share. This one has the points [low, high).
  struct SharedColumn {
    std::uint64_t column, low, high;
    mutable std::uint64_t rows = 0, count = 0;  // The last answer of down_.count().
  };
  /// The columns that one stream has in one lane.
  struct Cell {
    std::vector<std::uint64_t> whole;
    std::vector<SharedColumn> shared;
  };

  /// The streams' counts in the short last step. If possible, they leave all full steps equal.
  static Counts last_step_counts(const Counts& counts, std::uint64_t group) {
    const std::uint64_t total = sum(counts);
    Counts last_step = apportion(group, counts);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (last_step[i] * (total / group) > counts[i]) return apportion(total % group, counts);
      last_step[i] = counts[i] - last_step[i] * (total / group);
    }
    return last_step;
  }

  Stratified(Counts counts, const Counts& last_step, std::uint32_t lanes, std::uint64_t key,
             std::uint64_t group)
      : lanes_(lanes),
        group_(group),
        rows_(sum(counts) / group),
        across_(group, lanes, derive(key, 0)),
        down_(rows_, 1, derive(key, 1)),
        last_step_(last_step, lanes, derive(key, 2)),
        cells_(counts.size() * lanes) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] -= last_step[i];
    bounds_ = bounds_of(counts);
    for (std::uint64_t column = 0; rows_ > 0 && column < group; ++column) {
      const std::uint64_t top = across_(column) * rows_;
      for (std::uint64_t low = 0; low < rows_;) {
        const std::uint32_t stream = part_at(bounds_, top + low);
        const std::uint64_t high = std::min(rows_, bounds_[stream + 1] - top);
        Cell& cell = cells_[std::size_t{stream} * lanes + column % lanes];
        if (high - low == rows_) {
          cell.whole.push_back(column);
        } else {
          cell.shared.push_back({column, low, high});
        }
        low = high;
      }
    }
  }

  std::uint32_t lanes_;
  std::uint64_t group_;
  std::uint64_t rows_;
  Rotation across_;
  Rotation down_;
  Mix last_step_;
  Counts bounds_;
  std::vector<Cell> cells_;
};

}  // namespace

std::unique_ptr<Interleaving> Interleaving::create(const Settings& settings, const Counts& counts,
                                                   std::uint64_t group) {
  const std::uint64_t key = derive(settings.seed, Use::kMix, settings.shuffle ? settings.epoch : 0);
  const Key if_shuffled = settings.shuffle ? Key(key) : std::nullopt;
  switch (settings.batching) {
    case Batching::kStratified:
      return std::make_unique<Stratified>(counts, settings.lanes, key, group);
    case Batching::kPerStream:
      return std::make_unique<PerStream>(counts, settings.lanes, if_shuffled, group);
    case Batching::kDevicePerStream:
      return std::make_unique<DevicePerStream>(counts, settings.lanes, if_shuffled, group);
    case Batching::kRandom:
      break;
  }
  return std::make_unique<Random>(counts, settings.lanes, if_shuffled);
}

Counts apportion(std::uint64_t total, const Counts& weights) {
  const Wide whole = std::accumulate(weights.begin(), weights.end(), Wide{0});
  Counts shares(weights.size());
  if (whole == 0) return shares;
  std::vector<std::pair<Wide, std::size_t>> shortfalls;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    shares[i] = static_cast<std::uint64_t>(Wide{total} * weights[i] / whole);
    shortfalls.emplace_back(whole - Wide{total} * weights[i] % whole, i);
  }
  std::sort(shortfalls.begin(), shortfalls.end());
  const std::uint64_t left = total - sum(shares);
  for (std::size_t i = 0; i < left; ++i) ++shares[shortfalls[i].second];
  return shares;
}

}  // namespace mdsio::order
