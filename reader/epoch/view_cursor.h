// Turns the order's numbers for a view, which count the samples that it keeps in each shard, into
// numbers of stored samples. It holds the bitmaps of the shards in use. Not thread-safe.
#pragma once

#include <unordered_set>

#include "base/executor.h"
#include "reader/order/sample_source.h"
#include "reader/shard/open_view.h"

namespace mdsio {

/// Shards are numbered within the stream here.
class ViewCursor {
 public:
  explicit ViewCursor(std::shared_ptr<const OpenView> view) : view_(std::move(view)) {}

  /// Notes that select() or translate() will be asked about a shard, after the next load().
  void want(std::uint32_t shard);
  void load();
  /// Whether translate() can be asked about a shard. If not, it starts loading what that needs.
  bool try_hold(std::uint32_t shard);
  /// Releases the shards that were not wanted or tried since the last call.
  void release_unused();

  std::uint32_t select(std::uint32_t shard, std::uint32_t rank) const {
    return view_->has_bitmap(shard) ? held_.at(shard).bits->select(rank) : rank;
  }
  /// Appends the stored samples of `range`, without the long stretches that the view leaves out.
  void translate(const ShardRange& range, std::uint64_t bytes_per_sample,
                 std::vector<ShardRange>& stored) const;

 private:
  struct Held {
    OpenView::Bits bits;
    bool is_used = true;
  };

  const std::shared_ptr<const OpenView> view_;
  std::unordered_map<std::uint32_t, Held> held_;
  std::vector<std::uint32_t> wanted_;
  std::unordered_set<std::uint32_t> requested_;
  TaskGroup loader_{8};
};

}  // namespace mdsio
