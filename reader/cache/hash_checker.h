// Checks the hashes of the shards that an iteration reads in pieces which have no checksums.
//
// A shard's hash is worked out as its runs come into use, so nothing is fetched for it. Where its
// end was read before its start, the check is finished from the cache or the local file. A shard
// that cannot be checked gives one warning. Among the processes of a machine, the one that claims a
// shard checks it. An error can come after samples of the shard have been used.
//
// The calls wait for the pieces, and throw what reading them does. Not thread-safe.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "format/hash.h"
#include "reader/cache/shard_pieces.h"
#include "reader/order/sample_source.h"

namespace mdsio {

class HashChecker {
 public:
  HashChecker(Fetcher& fetcher, const Footprint& footprint)
      : fetcher_(fetcher), cache_(fetcher.cache()), footprint_(footprint) {}
  HashChecker(const HashChecker&) = delete;
  HashChecker& operator=(const HashChecker&) = delete;
  ~HashChecker();

  /// Takes the ranges that are now in use. The first call does not wait, for the first batch's
  /// sake.
  void follow(const std::vector<ShardRange>& current);
  /// Takes a shard that is about to be used, which a worker can skip to between two ReadAheads.
  void include(std::uint32_t shard);
  /// At the end of the iteration.
  void finish();

 private:
  struct Check {
    ShardHandle handle;           // Only while the shard is in use.
    std::uint64_t covered = 0;    // Samples.
    std::size_t ranges = 0;       // In use.
    std::uint32_t place_end = 0;  // Of the place that reads the shard's start, in samples.
    std::uint32_t due = 0;        // The samples up to here are to be hashed.
    std::uint64_t hashed = 0;     // Bytes.
    std::optional<MultiHasher> hasher;
    std::optional<CacheKey> claim;
    bool is_needed = false;   // Known once the shard has been open.
    bool is_settled = false;  // Checked, here or elsewhere, or in no need of it.
  };

  bool may_need_check(std::uint32_t shard) const;
  void enter(const ShardRange& range);
  void leave(std::uint32_t shard);
  void catch_up();
  void advance(Check& check);
  bool begin(Check& check, const OpenShard& shard);
  void conclude(Check& check, const OpenShard& shard);
  bool has_the_rest(const Check& check, const OpenShard& shard) const;

  Fetcher& fetcher_;
  ShardCache& cache_;
  const Footprint footprint_;
  bool has_begun_ = false;
  std::unordered_set<std::uint64_t> in_use_;  // By shard and first sample.
  std::unordered_map<std::uint32_t, Check> checks_;
  std::unordered_set<std::uint32_t> due_;
  // Of the latest checks. They are kept for a while, so that slower processes do not repeat them.
  std::deque<CacheKey> claims_;
};

}  // namespace mdsio
