// Divides the positions of a step among the ranks, so that each node reads the same lanes.
//
// Lanes are assigned to nodes round-robin, as long as every node gets equally many. The positions
// of the remaining lanes, sorted by lane, fill up the nodes one after the other. A node's positions
// go to its ranks in order, one batch each.
//
// The pattern of streams could repeat with the ranks, so that a rank always gets the same stream.
// So the ranks of a node, and the nodes that share a lane, rotate their shares every few steps.
#pragma once

#include <cstdint>
#include <vector>

#include "reader/order/settings.h"

namespace mdsio::order {

/// Not thread-safe: it caches its last result.
class Deal {
 public:
  Deal(const Layout& layout, std::uint64_t lanes);

  /// Which `count` of the step's first count * ranks offsets go to this rank, in ascending order.
  /// Offset i is in lane (first_lane + i) % lanes. The shares have rotated `rotations` times.
  const std::vector<std::uint64_t>& offsets(std::uint64_t first_lane, std::uint64_t count,
                                            std::uint64_t rotations);

 private:
  void deal_unevenly();

  std::uint64_t lanes_;
  std::uint64_t node_size_;  // If the last node is short, a size that divides every node.
  std::uint64_t nodes_;
  std::uint64_t rank_;
  std::uint64_t node_ = 0;  // This and the next are after rotation.
  std::uint64_t rank_in_node_ = 0;
  std::uint64_t rotations_ = 0;
  std::uint64_t first_lane_ = 0;
  std::vector<std::uint64_t> offsets_;
};

}  // namespace mdsio::order
