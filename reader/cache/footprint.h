// How much an iteration has to hold, and how much a node can. Plain values, in uncompressed bytes.
#pragma once

#include <cstdint>
#include <string_view>

namespace mdsio {

/// Of the shards that are not read in place, for all processes of a node together.
struct Footprint {
  std::uint64_t least = 0;   ///< With less, pieces would be read again and again.
  std::uint64_t wanted = 0;  ///< With the pieces that come next.
  std::uint64_t total = 0;   ///< In a whole epoch.
  /// The window of order 2, with the shards that are read in place. 0 if the iteration takes its
  /// shards whole, as it does in order 1 and without shuffling.
  std::uint64_t window = 0;
  std::string_view setting = "shuffle_window";  ///< The one that changes the first two.
};

struct Room {
  std::uint64_t cache = 0;
  std::uint64_t memory = 0;
};

}  // namespace mdsio
