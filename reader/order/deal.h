// Deals the positions of a step to the ranks, so that nodes keep to their lanes.
//
// Lanes are handed to the nodes in turn, as far as all nodes get equally many. The positions of
// the remaining lanes, sorted by lane, fill up the nodes one after the other. A node's positions
// go to its ranks in their order, a batch each.
//
// A pattern of streams could keep in step with the ranks. So in a mix, the ranks of a node, and the
// nodes that share a lane, change seats every few steps.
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
  /// Offset i belongs to the lane (first_lane + i) % lanes. Seats have changed `changes` times.
  const std::vector<std::uint64_t>& offsets(std::uint64_t first_lane, std::uint64_t count,
                                            std::uint64_t changes);

 private:
  void deal_unevenly();

  std::uint64_t lanes_;
  std::uint64_t node_size_;  // Where the last node is short, a part that divides every node.
  std::uint64_t nodes_;
  std::uint64_t rank_;
  std::uint64_t node_ = 0;  // This and the next by seat.
  std::uint64_t rank_in_node_ = 0;
  std::uint64_t changes_ = 0;
  std::uint64_t first_lane_ = 0;
  std::vector<std::uint64_t> offsets_;
};

}  // namespace mdsio::order
