// One stream of a schedule, as an endless sequence of passes over data that may grow.
//
// 1. Draw d of lane l is the stream's turn d * lanes + l, and a pass is a range of turns. A lane
//    reads its own part of each pass, as in order 2. Where the lanes do not divide the items, the
//    few that are left over go to whichever lanes have the last turns.
// 2. When the stream grows, its current pass gets longer by the new items. Each lane spreads them
//    evenly among the old ones that it has left, which keep their order.
// 3. Later passes are over all items as one.
//
// So nothing comes twice in a pass, however often the stream grows. Not thread-safe.
#pragma once

#include <functional>

#include "reader/order/run_draws.h"

namespace mdsio::order {

/// Some of a stream's items, as the order sees them.
struct Items {
  std::vector<std::uint32_t> sizes;  ///< In each shard.
  std::vector<std::uint64_t> bytes;
  SampleRef first;  ///< It may lie within its shard.
  Window window;
};

/// For each round from now on, the runs that it adds.
using Rounds = std::vector<std::vector<ShardRange>>;
/// Adds the runs of `more` to the rounds from `first` on.
void add_rounds(Rounds& rounds, const Rounds& more, std::size_t first = 0);

class StreamPasses {
 public:
  /// Gives the items of the samples from `first` up to `size.samples`.
  using FindItems = std::function<Items(std::uint64_t first, const StreamSize& size, Window)>;
  using Cursor = std::function<std::uint64_t(std::uint32_t lane, std::uint64_t position)>;

  /// Of `settings` it takes the lanes and `shuffle`. `find_items` is called only for items that are
  /// asked for.
  StreamPasses(const Settings& settings, std::uint64_t key, const Schedule::Stream& stream,
               const Cursor& cursor, FindItems find_items);

  /// The item, and the number of its pass.
  std::pair<SampleRef, std::uint64_t> at(std::uint32_t lane, std::uint64_t draw);
  void read_ahead(std::uint32_t lane, std::uint64_t draw, Rounds& rounds);

 private:
  /// The samples from `first_sample` up to `size.samples`, which are ordered together.
  struct Stretch {
    std::uint64_t first_sample = 0;
    StreamSize size;
    std::uint64_t items = 0;
    Window window;
    SampleRef first{};
    std::optional<RunDraws> draws{};  // Built at its first use.
  };
  /// The stream from one growth to the next.
  struct Generation {
    Stretch all, added;
    std::vector<std::uint64_t> cursors{};  // Of the lanes, when it began.
    /// The turns at which the pass would have ended that it grew in, and at which it does.
    std::uint64_t old_end = 0, end = 0;
    std::uint64_t next_pass = 0;  // The number of the pass that begins at `end`.
  };
  /// A draw, as RunDraws counts them.
  struct Place {
    Stretch& stretch;
    std::uint64_t pass;
    std::uint32_t part;
    std::uint64_t draw;
  };

  void grow(const StreamSize& size, const Cursor& cursor);
  Place place(Stretch& stretch, std::uint64_t pass, std::uint64_t turn, std::uint32_t lane);
  template <class Visit>
  void walk(std::uint32_t lane, std::uint64_t draw, bool looks_ahead, Visit visit);

  std::uint32_t lanes_;
  bool shuffle_;
  std::uint64_t key_;
  FindItems find_items_;
  std::vector<Generation> generations_;
};

}  // namespace mdsio::order
