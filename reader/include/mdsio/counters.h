// What reading has cost so far, in this process. A plain value.
#pragma once

#include <cstdint>

namespace mdsio {

struct ReadCounters {
  std::uint64_t bytes_fetched = 0;  ///< Of shards, from remote stores.
  std::uint64_t requests = 0;       ///< For shards, to remote stores.
  std::uint64_t cache_hits = 0;     ///< Shards that were in the cache when they were opened.
  std::uint64_t cache_misses = 0;   ///< Shards that were not.
  std::uint64_t evictions = 0;      ///< Pieces removed from the cache to make room.
  std::uint64_t bytes_decoded = 0;  ///< The output of decompression.
  double wait_seconds = 0;          ///< The time that callers spent waiting for samples.
};

}  // namespace mdsio
