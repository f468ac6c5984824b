// The order of an epoch, for one worker of one rank. settings.h defines the terms, and
// docs/shuffle.md explains the design.
//
// It is a pure function of the shard sizes, the Settings and the position, computed on demand:
//
//   Deal      step, rank        -> positions
//   Timeline  position          -> stream, lane, draw
//   Draws     stream, lane, draw -> shard, sample; RunDraws in order 2
//
// With a schedule, ScheduledMix and StreamPasses take the place of the last two.
//
// Time and memory are O(shards + lanes * streams). Not thread-safe.
#pragma once

#include <cstdint>
#include <vector>

#include "reader/order/deal.h"
#include "reader/order/draws.h"
#include "reader/order/run_draws.h"
#include "reader/order/sample_source.h"
#include "reader/order/scheduled_mix.h"
#include "reader/order/settings.h"
#include "reader/order/stream_passes.h"
#include "reader/order/timeline.h"

namespace mdsio::order {

/// The number of samples in each shard of each stream.
using ShardSizes = std::vector<std::vector<std::uint32_t>>;
/// The uncompressed size of each. Only order 2 needs them.
using ShardBytes = std::vector<std::vector<std::uint64_t>>;

/// The steps from `start` to the end of an epoch, for one rank. The last step may be short; it is
/// padded with recent positions until every rank has the same number.
class Steps {
 public:
  /// The legs of `settings` must fit `layout` at `start`, which must not lie past the end.
  Steps(const Settings& settings, const Layout& layout, std::uint64_t start);

  std::uint64_t count() const { return count_; }
  std::uint64_t begin(std::uint64_t step) const { return start_ + step * layout_.global_batch(); }
  /// Sets `positions` to the rank's share. Only the last step of an exact layout can leave it
  /// empty.
  void deal(std::uint64_t step, std::vector<std::uint64_t>& positions);
  /// Sets the flags of the lanes that the rank uses in `step`. Returns its number of grains.
  std::size_t flag_used_lanes(std::uint64_t step, std::vector<bool>& lanes);
  /// The rank's samples in all steps.
  std::uint64_t samples();

  Timeline& timeline() { return timeline_; }

 private:
  const std::vector<std::uint64_t>& offsets(std::uint64_t step, std::uint64_t count);

  bool rotates_shares_;
  Layout layout_;
  std::uint32_t lanes_;
  std::uint64_t start_;
  Timeline timeline_;
  Deal deal_;
  std::uint64_t count_;
};

/// Samples and shards are numbered across all streams. Workers take the steps round-robin.
class Order final : public SampleSource {
 public:
  /// A stream with draws must have samples.
  Order(const Settings& settings, const ShardSizes& sizes, const Layout& layout,
        std::uint64_t start, const ShardBytes& bytes = {});
  /// For settings with a schedule. `find_items` gives the function for the stream of that name.
  Order(const Settings& settings, const Layout& layout, std::uint64_t start,
        const std::function<StreamPasses::FindItems(const std::string& name)>& find_items);

  bool next_batch(std::vector<SampleRef>& refs) override;
  ReadAhead read_ahead() override;
  /// In order 2: the number of the pass that sample `i` of the last batch is in.
  std::uint64_t pass_of(std::size_t i) const;

 private:
  void look_up_scheduled(std::span<SampleRef> refs);
  void list_runs(std::uint32_t lane, Rounds& rounds);
  ReadAhead list_shards();
  void list_shards(std::uint32_t lane, ReadAhead& read_ahead);
  ReadAhead list_runs();

  Steps steps_;
  std::uint64_t step_;
  std::uint64_t workers_;
  bool streams_in_turn_;
  // One of these three has an element for each stream.
  std::vector<Draws> draws_;
  std::vector<RunDraws> run_draws_;
  std::vector<StreamPasses> scheduled_;
  std::optional<ScheduledMix> scheduled_mix_;
  std::vector<std::uint64_t> scheduled_passes_;  // Of the last batch.
  std::vector<std::uint64_t> positions_;
  std::vector<DrawId> draw_ids_;

  std::vector<bool> lane_is_used_;
  std::vector<bool> shard_is_listed_;
  ReadAhead read_ahead_;
  std::uint64_t read_ahead_cost_ = 0;  // Samples to read before it is recomputed.
  std::uint64_t samples_since_read_ahead_ = 0;
};

}  // namespace mdsio::order
