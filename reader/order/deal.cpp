#include "reader/order/deal.h"

#include <algorithm>
#include <numeric>

#include "reader/order/mix.h"

namespace mdsio::order {

Deal::Deal(const Layout& layout, std::uint64_t lanes)
    : lanes_(lanes),
      node_size_(layout.ranks_per_node >= layout.ranks
                     ? layout.ranks
                     : std::gcd(layout.ranks, layout.ranks_per_node)),
      nodes_(layout.ranks / node_size_),
      rank_(layout.rank) {}

const std::vector<std::uint64_t>& Deal::offsets(std::uint64_t first_lane, std::uint64_t count,
                                                std::uint64_t rotations) {
  const bool is_same_step = first_lane == first_lane_ && rotations == rotations_;
  if (count == offsets_.size() && (is_same_step || nodes_ * node_size_ == 1)) return offsets_;
  first_lane_ = first_lane;
  rotations_ = rotations;
  offsets_.resize(count);

  const std::uint64_t sharing = nodes_ % lanes_ == 0 ? nodes_ / lanes_ : 1;  // Nodes to a lane.
  const std::uint64_t shares = sharing * node_size_;
  const std::uint64_t share = rank_ / shares * shares + (rank_ + rotations) % shares;
  node_ = share / node_size_;
  rank_in_node_ = share % node_size_;
  if (lanes_ % nodes_ != 0 && nodes_ % lanes_ != 0) {
    deal_unevenly();
    return offsets_;
  }
  const std::uint64_t turn = node_ / sharing + node_ % sharing * lanes_;
  const std::uint64_t first = (turn + nodes_ - first_lane % nodes_) % nodes_;
  for (std::uint64_t i = 0; i < count; ++i) {
    offsets_[i] = first + (rank_in_node_ * count + i) * nodes_;
  }
  return offsets_;
}

void Deal::deal_unevenly() {
  const std::uint64_t quota = offsets_.size() * node_size_;
  const std::uint64_t size = quota * nodes_;
  const std::uint64_t owned = lanes_ - lanes_ % nodes_;
  const auto first_of = [&](std::uint64_t lane) { return (lane + lanes_ - first_lane_) % lanes_; };

  // Positions cycle through the lanes, so a node's own lanes never exceed its quota.
  std::vector<std::uint64_t> mine;
  std::uint64_t skip = node_ * quota;  // What the earlier nodes take from the remaining lanes.
  for (std::uint64_t lane = 0; lane < owned; ++lane) {
    if (lane % nodes_ < node_) skip -= in_lane(size, first_of(lane), lanes_);
    if (lane % nodes_ != node_) continue;
    for (std::uint64_t at = first_of(lane); at < size; at += lanes_) mine.push_back(at);
  }
  for (std::uint64_t lane = owned; mine.size() < quota; ++lane) {
    const std::uint64_t passed = std::min(skip, in_lane(size, first_of(lane), lanes_));
    skip -= passed;
    for (std::uint64_t at = first_of(lane) + passed * lanes_; at < size && mine.size() < quota;
         at += lanes_) {
      mine.push_back(at);
    }
  }
  std::sort(mine.begin(), mine.end());
  std::copy_n(mine.data() + rank_in_node_ * offsets_.size(), offsets_.size(), offsets_.begin());
}

}  // namespace mdsio::order
