#include "reader/order/shard_rows.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "reader/order/keyed.h"

namespace mdsio::order {
namespace {

using Lengths = std::span<const std::uint32_t>;
using Key = std::optional<std::uint64_t>;

// A reader holds whole blocks. Larger ones give more different neighbours, and less padding.
constexpr std::uint64_t kConcatTokens = 1 << 17, kFewestConcatRows = 4;
constexpr std::uint64_t kBestFitTokens = 1 << 19, kFewestBestFitRows = 8, kMostBestFitRows = 256;
/// A document is sorted as if it were up to so many 1,024ths longer. Each is tried in turn.
constexpr std::array<std::uint64_t, 3> kDisturbances = {1024, 128, 16};

/// The tokens that rows get of a document.
std::uint64_t packed_size(const RowShape& shape, std::uint32_t tokens) {
  const std::uint64_t size = std::uint64_t{tokens} + (shape.has_separator ? 1 : 0);
  if (size <= shape.length || shape.method == Pack::Method::kConcat) return size;
  if (shape.too_long == Pack::TooLong::kTruncate) return shape.length;
  return shape.too_long == Pack::TooLong::kDrop ? 0 : size;
}

/// How many of the first documents it takes to reach the size of a block, or all.
std::size_t fill_block(const RowShape& shape, Lengths lengths) {
  std::size_t count = 0;
  for (std::uint64_t tokens = 0, most = shape.block_tokens();
       count < lengths.size() && tokens < most;) {
    tokens += packed_size(shape, lengths[count++]);
  }
  return count;
}

/// The rows of one block of best_fit.
class Bins {
 public:
  struct Placed {
    Segment segment;
    std::uint32_t row = 0;
  };

  /// Places all of `lengths`, in falling order of their disturbed sizes.
  Bins(const RowShape& shape, Lengths lengths, std::uint64_t disturbance = 0, std::uint64_t key = 0)
      : shape_(shape) {
    std::vector<std::pair<std::uint64_t, std::uint32_t>> by_size;
    by_size.reserve(lengths.size());
    placed_.reserve(lengths.size());
    for (std::uint32_t i = 0; i < lengths.size(); ++i) {
      const std::uint64_t size = packed_size(shape, lengths[i]), rest = size % shape.length;
      for (std::uint64_t at = 0; at < size - rest; at += shape.length) {
        placed_.push_back({{i, static_cast<std::uint32_t>(at), shape.length, lengths[i]}, rows_++});
      }
      if (rest > 0) by_size.emplace_back(rest * (1024 + below(scramble(key + i), disturbance)), i);
    }
    std::ranges::sort(by_size, std::greater());
    for (const auto& [order, i] : by_size) {
      const auto size = static_cast<std::uint32_t>(packed_size(shape, lengths[i]));
      const Segment rest{i, size - size % shape.length, size % shape.length, lengths[i]};
      if (fit(rest)) continue;
      gaps_.emplace_back(shape.length, rows_++);
      fit(rest);
    }
  }

  /// Adds the documents from `first` on, until one does not fit. Returns its number.
  std::uint32_t take_in(Lengths lengths, std::uint32_t first) {
    for (; first < lengths.size(); ++first) {
      const std::uint64_t size = packed_size(shape_, lengths[first]);
      if (size == 0) continue;
      if (size >= shape_.length ||
          !fit({first, 0, static_cast<std::uint32_t>(size), lengths[first]})) {
        break;
      }
    }
    return first;
  }

  std::uint32_t rows() const { return rows_; }
  std::vector<Placed>& placed() { return placed_; }

 private:
  using Gap = std::pair<std::uint32_t, std::uint32_t>;  // Its size and its row.

  bool fit(const Segment& segment) {
    const auto gap = std::ranges::lower_bound(gaps_, Gap{segment.size, 0});
    if (gap == gaps_.end()) return false;
    const Gap rest{gap->first - segment.size, gap->second};
    placed_.push_back({segment, rest.second});
    const auto place = std::lower_bound(gaps_.begin(), gap, rest);
    std::move_backward(place, gap, gap + 1);
    *place = rest;
    return true;
  }

  RowShape shape_;
  std::uint32_t rows_ = 0;
  std::vector<Gap> gaps_;  // Sorted.
  std::vector<Placed> placed_;
};

/// The first block of `lengths`, as it is without a key, and the number of its documents.
std::pair<Bins, std::uint32_t> first_bins(const RowShape& shape, Lengths lengths) {
  const std::size_t count = fill_block(shape, lengths);
  Bins bins(shape, lengths.first(count));
  const std::uint32_t documents = bins.take_in(lengths, count);
  return {std::move(bins), documents};
}

Bins arrange_bins(const RowShape& shape, Lengths lengths, std::uint64_t rows, Key key) {
  for (std::size_t i = 0; key && i < kDisturbances.size(); ++i) {
    Bins bins(shape, lengths, kDisturbances[i], derive(*key, i));
    if (bins.rows() == rows) return bins;
  }
  return first_bins(shape, lengths).first;
}

void lay_out_best_fit(const RowShape& shape, Lengths lengths, std::uint64_t rows, Key key,
                      BlockRows& block) {
  Bins bins = arrange_bins(shape, lengths, rows, key);
  block.bounds.resize(rows + 1);
  for (const Bins::Placed& placed : bins.placed()) ++block.bounds[placed.row + 1];
  std::partial_sum(block.bounds.begin(), block.bounds.end(), block.bounds.begin());
  block.segments.resize(bins.placed().size());
  std::vector<std::uint32_t> next = block.bounds;
  for (const auto& [segment, row] : bins.placed()) block.segments[next[row]++] = segment;
  const auto place_in_row = [&](const Segment& segment) {
    return key ? scramble(*key + segment.document) : segment.document;
  };
  for (std::size_t row = 0; row < rows; ++row) {
    std::ranges::sort(&block.segments[block.bounds[row]], block.segments.data() + next[row], {},
                      place_in_row);
  }
}

void lay_out_concat(const RowShape& shape, Lengths lengths, std::uint64_t start, Key key,
                    BlockRows& block) {
  std::vector<std::uint32_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0U);
  for (std::size_t i = 1; key && i < order.size(); ++i) {
    std::swap(order[i], order[below(scramble(*key + i * kGolden), i + 1)]);
  }
  std::uint32_t room = shape.length - start % shape.length;
  for (const std::uint32_t i : order) {
    const auto size = static_cast<std::uint32_t>(packed_size(shape, lengths[i]));
    for (std::uint32_t at = 0; at < size; at += block.segments.back().size) {
      block.segments.push_back({i, at, std::min(size - at, room), lengths[i]});
      room -= block.segments.back().size;
      if (room > 0) continue;
      block.bounds.push_back(block.segments.size());
      room = shape.length;
    }
  }
  block.bounds.push_back(block.segments.size());
}

}  // namespace

std::uint64_t RowShape::block_tokens() const {
  if (method == Pack::Method::kConcat) return std::max(kConcatTokens, kFewestConcatRows * length);
  return std::clamp(kBestFitTokens / length, kFewestBestFitRows, kMostBestFitRows) * length;
}

ShardRows::ShardRows(const RowShape& shape, Lengths lengths) : shape_(shape) {
  while (!lengths.empty()) {
    std::uint64_t count = 0, rows = 0, tokens = 0;
    if (shape.method == Pack::Method::kConcat) {
      count = fill_block(shape, lengths);
    } else {
      const auto [bins, documents] = first_bins(shape, lengths);
      count = documents;
      rows = bins.rows();
    }
    for (const std::uint32_t length : lengths.first(count)) tokens += packed_size(shape, length);
    encode_lengths(lengths.first(count), lengths_);
    lengths = lengths.subspan(count);
    tokens_ += tokens;
    starts_.push_back(starts_.back() + std::max(tokens, rows * shape.length));
    documents_.push_back(documents_.back() + count);
    offsets_.push_back(lengths_.size());
  }
  lengths_.shrink_to_fit();
}

BlockRows ShardRows::lay_out(std::uint32_t block, Key key) const {
  const std::vector<std::uint32_t> lengths = decode_lengths(
      std::string_view(lengths_).substr(offsets_[block], offsets_[block + 1] - offsets_[block]));
  BlockRows rows{.first_row = starts_[block] / shape_.length};
  if (key) key = derive(*key, block);
  if (shape_.method == Pack::Method::kConcat) {
    lay_out_concat(shape_, lengths, starts_[block], key, rows);
  } else {
    lay_out_best_fit(shape_, lengths, starts_[block + 1] / shape_.length - rows.first_row, key,
                     rows);
  }
  for (Segment& segment : rows.segments) segment.document += documents_[block];
  return rows;
}

void encode_lengths(Lengths lengths, std::string& out) {
  for (std::uint32_t length : lengths) {
    for (; length >= 0x80; length >>= 7) out += static_cast<char>(length | 0x80);
    out += static_cast<char>(length);
  }
}

std::vector<std::uint32_t> decode_lengths(std::string_view bytes) {
  std::vector<std::uint32_t> lengths;
  lengths.reserve(bytes.size());
  std::uint32_t length = 0, shift = 0;
  for (const unsigned char byte : bytes) {
    length |= (byte & 0x7FU) << shift % 32;
    shift = byte >= 0x80 ? shift + 7 : 0;
    if (shift == 0) lengths.push_back(std::exchange(length, 0));
  }
  return lengths;
}

}  // namespace mdsio::order
