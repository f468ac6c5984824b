// Deals the positions of a step to the ranks, so that nodes keep to their lanes.
//
// Lanes are handed to the nodes in turn, as far as all nodes get equally many. The positions of
// the remaining lanes, sorted by lane, fill up the nodes one after the other. A node's positions
// go to its ranks in their order, a batch each.
#pragma once

#include <cstdint>
#include <vector>

#include "reader/order/settings.h"

namespace mdsio::order {

/// Not thread-safe: it keeps its last answer.
class Deal {
 public:
  Deal(const Layout& layout, std::uint64_t lanes);

  /// Which `count` of the step's first count * ranks offsets go to this rank, in rising order.
  /// Offset i belongs to the lane (first_lane + i) % lanes.
  const std::vector<std::uint64_t>& offsets(std::uint64_t first_lane, std::uint64_t count);

 private:
  void deal_unevenly();

  std::uint64_t lanes_;
  std::uint64_t node_size_;  // Where the last node is short, a part that divides every node.
  std::uint64_t nodes_;
  std::uint64_t node_;
  std::uint64_t rank_in_node_;
  std::uint64_t first_lane_ = 0;
  std::vector<std::uint64_t> offsets_;
};

}  // namespace mdsio::order
