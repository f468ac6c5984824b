// Holds the pieces of an iteration's ReadAhead, and loads them in the order of their use.
// Errors are not reported here; the reader that needs the piece retries and throws. Thread-safe.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "reader/cache/shard_pieces.h"
#include "reader/order/sample_source.h"

namespace mdsio {

class Prefetcher {
 public:
  explicit Prefetcher(Fetcher& fetcher) : fetcher_(fetcher), cache_(fetcher.cache()) {}

  /// Releases the pieces that are not in `read_ahead`.
  void follow(const ReadAhead& read_ahead);

  /// Takes what a reader has just loaded, and keeps it until the ReadAhead's own holds are in
  /// place. Nothing is fetched ahead before the first call, so that the first batch comes soon.
  void adopt(const std::vector<std::shared_ptr<const void>>& loaded);

 private:
  struct Range {
    /// kOpening and kOffsets come before its pieces are known, and kKnown before they fit.
    enum class Stage { kOpening, kOffsets, kKnown, kLoading, kStarted };

    ShardRange samples;
    ShardPieces pieces;
    Stage stage = Stage::kOpening;
    bool is_current = false;
    Extent extent;
    std::size_t held_pieces = 0;
    std::vector<std::uint64_t> charged;  // The pieces that it counts towards the limits.
  };
  struct Charge {
    std::size_t ranges = 0;
    std::uint64_t bytes = 0;
  };

  void wake();
  void work();
  std::list<Range> rearrange(const ReadAhead& read_ahead);
  bool advance_all();
  void advance(Range& range, bool can_start);
  void find_pieces(Range& range, bool can_start);
  bool charge(Range& range);
  void refund(Range& range);
  bool warm_in_place(Range& range);
  Sequel sequel_of(const Range& range) const;

  Fetcher& fetcher_;
  ShardCache& cache_;

  std::mutex mutex_;  // Guards this group.
  ReadAhead read_ahead_;
  bool has_changed_ = false, has_begun_ = false, is_working_ = false;
  bool holds_current_ = false, has_failed_ = false;
  std::vector<std::shared_ptr<const void>> adopted_;

  // Only the task uses these.
  std::list<Range> ranges_;  // The soonest first.
  std::size_t current_ranges_ = 0;
  std::unordered_map<std::uint64_t, Charge> charges_;  // By shard and piece.
  std::uint64_t held_bytes_ = 0, in_place_bytes_ = 0;
  std::size_t held_pieces_ = 0;
  bool is_full_ = false;

  TaskGroup task_{1};  // Last, so that it ends first.
};

}  // namespace mdsio
