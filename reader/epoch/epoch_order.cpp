#include "reader/epoch/epoch_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "reader/epoch/schedule_plan.h"
#include "reader/epoch/stream_items.h"
#include "reader/epoch/view_cursor.h"
#include "reader/order/order.h"
#include "reader/pack/row_packer.h"
#include "reader/pack/row_planner.h"

namespace mdsio {
namespace {

/// How the order sees a stream that is a subset: as groups of samples that each lie in one shard.
struct Groups {
  std::vector<std::uint32_t> sizes;
  std::vector<std::uint32_t> shards;  // Of each group.
  std::vector<std::uint64_t> starts;  // Where each begins among the picks.
  std::vector<std::uint64_t> picks;  // The places in `indices`, group by group; empty if unchanged.
};

Groups group_subset(const OpenStream& stream, bool shuffle) {
  const std::vector<std::uint64_t>& indices = *stream.settings().indices;
  Groups groups;
  if (shuffle && !std::ranges::is_sorted(indices)) {
    groups.picks.resize(indices.size());
    std::iota(groups.picks.begin(), groups.picks.end(), std::uint64_t{0});
    std::ranges::stable_sort(groups.picks, {}, [&](std::uint64_t i) { return indices[i]; });
  }
  for (std::uint64_t i = 0; i < indices.size(); ++i) {
    const std::uint32_t shard = stream.locate(groups.picks.empty() ? i : groups.picks[i]).shard;
    if (i == 0 || shard != groups.shards.back()) {
      groups.shards.push_back(shard);
      groups.sizes.push_back(0);
      groups.starts.push_back(i);
    }
    ++groups.sizes.back();
  }
  return groups;
}

/// A group costs its whole shard, or a run for each of its samples if that is less.
std::vector<std::uint64_t> bytes_of(const Groups& groups, const OpenStream& stream,
                                    std::uint64_t unit) {
  const std::vector<std::uint64_t> bytes = stream.shard_bytes();
  const std::vector<std::uint32_t> sizes = stream.shard_sizes();
  std::vector<std::uint64_t> costs;
  for (const std::uint32_t shard : groups.shards) {
    const std::uint64_t each = std::max(unit, bytes[shard] / std::max(sizes[shard], 1U));
    costs.push_back(std::min(bytes[shard], groups.sizes[costs.size()] * each));
  }
  return costs;
}

/// Turns the order's numbers into the snapshot's. They differ where a stream is a subset or a view,
/// or has grown since the epoch began.
class Renumbered final : public SampleSource {
 public:
  Renumbered(std::shared_ptr<const DatasetSnapshot> snapshot, std::unique_ptr<SampleSource> order,
             const order::ShardSizes& sizes, std::vector<Groups> groups, bool is_sorted)
      : snapshot_(std::move(snapshot)),
        order_(std::move(order)),
        groups_(std::move(groups)),
        is_sorted_(is_sorted) {
    for (const std::vector<std::uint32_t>& stream : sizes) {
      samples_.push_back(std::accumulate(stream.begin(), stream.end(), samples_.back()));
      shards_.push_back(shards_.back() + stream.size());
    }
    for (const OpenStream& stream : snapshot_->streams()) {
      views_.push_back(stream.view() ? std::make_unique<ViewCursor>(stream.view()) : nullptr);
      has_views_ |= stream.view() != nullptr;
    }
  }

  bool next_batch(std::vector<SampleRef>& refs) override {
    const std::size_t first = refs.size();
    if (!order_->next_batch(refs)) return false;
    if (has_views_) load_bitmaps(std::span(refs).subspan(first));
    for (SampleRef& ref : std::span(refs).subspan(first)) {
      const std::uint32_t stream = order::part_at(samples_, ref.index);
      if (views_[stream])
        ref.sample = views_[stream]->select(ref.shard - shards_[stream], ref.sample);
      const Groups& groups = groups_[stream];
      std::uint64_t index = ref.index - samples_[stream];
      if (!groups.picks.empty()) index = groups.picks[index];
      if (!groups.shards.empty()) ref.sample = snapshot_->streams()[stream].locate(index).sample;
      ref.index = snapshot_->first_sample(stream) + index;
      ref.shard = shard(stream, ref.shard);
    }
    return true;
  }

  ReadAhead read_ahead() override {
    const ReadAhead items = order_->read_ahead();
    if (has_views_) load_bitmaps(items.current);
    ReadAhead stored{translate(items.current), translate(items.next)};
    for (const auto& view : views_) {
      if (view) view->release_unused();
    }
    return stored;
  }

 private:
  template <class Items>
  void load_bitmaps(const Items& items) {
    for (const auto& item : items) {
      const std::uint32_t stream = order::part_at(shards_, item.shard);
      if (views_[stream]) views_[stream]->want(item.shard - shards_[stream]);
    }
    for (const auto& view : views_) {
      if (view) view->load();
    }
  }

  // A range whose bitmap is still on its way is listed by a later call.
  std::vector<ShardRange> translate(const std::vector<ShardRange>& ranges) {
    std::vector<ShardRange> stored;
    stored.reserve(ranges.size());
    for (ShardRange range : ranges) {
      const std::uint32_t stream = order::part_at(shards_, range.shard);
      if (!views_[stream]) {
        stored.push_back(translate(range));
        continue;
      }
      range.shard -= shards_[stream];
      if (!views_[stream]->try_hold(range.shard)) continue;
      const std::size_t first = stored.size();
      const ShardEntry& entry = (*snapshot_->streams()[stream].source().shards)[range.shard];
      views_[stream]->translate(range, entry.raw.bytes / entry.samples, stored);
      for (ShardRange& part : std::span(stored).subspan(first)) {
        part.shard += snapshot_->first_shard(stream);
      }
    }
    return stored;
  }

  ShardRange translate(ShardRange range) const {
    const std::uint32_t number = order::part_at(shards_, range.shard);
    const Groups& groups = groups_[number];
    const std::uint32_t real = shard(number, range.shard);
    if (groups.shards.empty()) return {real, range.begin, range.end, range.continues_to};
    const OpenStream& stream = snapshot_->streams()[number];
    const std::size_t group = range.shard - shards_[number];
    if (!is_sorted_) {
      const auto all =
          static_cast<std::uint32_t>((*stream.source().shards)[groups.shards[group]].samples);
      return {real, 0, all, all};
    }
    const auto sample = [&](std::uint32_t i) {
      const std::uint64_t pick = groups.starts[group] + i;
      return stream.locate(groups.picks.empty() ? pick : groups.picks[pick]).sample;
    };
    // What lies between the samples of a subset is not worth fetching in advance.
    const std::uint32_t end = sample(range.end - 1) + 1;
    return {real, sample(range.begin), end, end};
  }

  std::uint32_t shard(std::uint32_t stream, std::uint32_t number) const {
    const auto own = static_cast<std::uint32_t>(number - shards_[stream]);
    const std::vector<std::uint32_t>& shards = groups_[stream].shards;
    return snapshot_->first_shard(stream) + (shards.empty() ? own : shards[own]);
  }

  std::shared_ptr<const DatasetSnapshot> snapshot_;
  std::unique_ptr<SampleSource> order_;
  std::vector<Groups> groups_;
  std::vector<std::unique_ptr<ViewCursor>> views_;  // Null for the streams that are no views.
  bool has_views_ = false;
  bool is_sorted_;                         // Whether the samples of a group rise.
  std::vector<std::uint64_t> samples_{0};  // The streams' bounds, as the order counts.
  std::vector<std::uint64_t> shards_{0};
};

/// Order 1 reads ahead in whole shards, which is a waste where it takes only a few samples of each.
bool is_sparse(const OpenStream& stream, const order::Settings& settings, std::uint64_t draws) {
  if (settings.version != 1 || settings.granularity != 1 || stream.settings().indices ||
      stream.view())
    return false;
  const std::uint64_t bytes = stream.bytes(order::kWholeShards);
  const std::uint64_t each = order::kRunBytes + bytes / stream.size();  // With the rest of a piece.
  return bytes / draws > 2 * each && !stream.is_read_whole();
}

/// Leaves the samples to be fetched when they are needed, a chunk at a time.
class WithoutReadAhead final : public SampleSource {
 public:
  explicit WithoutReadAhead(std::unique_ptr<SampleSource> order) : order_(std::move(order)) {}

  bool next_batch(std::vector<SampleRef>& refs) override { return order_->next_batch(refs); }
  ReadAhead read_ahead() override { return {}; }

 private:
  std::unique_ptr<SampleSource> order_;
};

/// `sizes` are the samples in each stream's shards. With a `planner`, the order is of its rows.
std::unique_ptr<order::Order> scheduled_order(const std::vector<OpenStream>& planned,
                                              const EpochState& state, const order::Layout& layout,
                                              const order::ShardSizes& sizes, RowPlanner* planner) {
  const auto find_items = [&](const std::string& name) -> order::StreamPasses::FindItems {
    const OpenStream* stream = find_named(planned, name);
    if (stream == nullptr || state_of(*stream) != state.sources.at(name)) {
      return [name](auto&&...) -> order::Items {
        throw InvalidArgument(cat("this step of the run needs the stream ", quote(name),
                                  ", with the data that it had then"));
      };
    }
    const auto number = static_cast<std::uint32_t>(stream - planned.data());
    SampleRef origin;
    for (std::uint32_t i = 0; i < number; ++i) {
      origin.index += planned[i].size();
      origin.shard += sizes[i].size();
    }
    return [stream = *stream, number, origin, planner](
               std::uint64_t first, const order::StreamSize& size, order::Window window) {
      return planner != nullptr ? row_items(stream, number, first, size, window, *planner)
                                : sample_items(stream, origin, first, size, window);
    };
  };
  return std::make_unique<order::Order>(state.order, layout, state.position, find_items);
}

std::unique_ptr<order::Order> order_of_rows(const std::vector<OpenStream>& planned,
                                            const EpochState& state, const order::Layout& layout,
                                            RowPlanner& planner) {
  order::Settings settings = state.order;
  order::ShardSizes sizes;
  order::ShardBytes bytes;
  for (std::uint32_t i = 0; i < planned.size(); ++i) {
    order::Window& window = settings.windows.at(i);
    order::Items items = row_items(planned[i], i, 0, size_of(planned[i], window), window, planner);
    sizes.push_back(std::move(items.sizes));
    bytes.push_back(std::move(items.bytes));
    window = items.window;
  }
  return std::make_unique<order::Order>(settings, sizes, layout, state.position, bytes);
}

std::unique_ptr<SampleSource> order_of_samples(const std::vector<OpenStream>& planned,
                                               const EpochState& state, const order::Layout& layout,
                                               const order::ShardSizes& sizes,
                                               const std::vector<Groups>& groups) {
  if (state.order.schedule) return scheduled_order(planned, state, layout, sizes, nullptr);
  order::ShardBytes bytes;
  bool all_sparse = true;
  for (std::size_t i = 0; i < planned.size(); ++i) {
    const OpenStream& stream = planned[i];
    if (state.order.version > 1) {
      const std::uint64_t unit = state.order.windows[i].unit;
      bytes.push_back(stream.settings().indices ? bytes_of(groups[i], stream, unit)
                                                : stream.kept_bytes(unit));
    }
    const std::uint64_t draws = state.order.draws[i];
    all_sparse = all_sparse && (draws == 0 || is_sparse(stream, state.order, draws));
  }
  auto order = std::make_unique<order::Order>(state.order, sizes, layout, state.position, bytes);
  // In a mix with a dense stream, waiting for each chunk would cost more than it saves.
  if (all_sparse) return std::make_unique<WithoutReadAhead>(std::move(order));
  return order;
}

EpochSource packed_rows(const DatasetSnapshot& snapshot, const std::vector<OpenStream>& planned,
                        const EpochState& state, const order::Layout& layout,
                        const order::ShardSizes& sizes) {
  auto owner = std::make_unique<RowPlanner>(*snapshot.reader(), state.order, sizes);
  RowPlanner& planner = *owner;
  planner.follow(state.order.schedule ? scheduled_order(planned, state, layout, sizes, &planner)
                                      : order_of_rows(planned, state, layout, planner));
  EpochSource source(std::move(owner));
  source.planner = &planner;
  source.packer =
      std::make_shared<const RowPacker>(planned.front().packed()->pack(), snapshot.schemas());
  return source;
}

}  // namespace

EpochSource epoch_order(std::shared_ptr<const DatasetSnapshot> snapshot,
                        const std::vector<OpenStream>& planned, const EpochState& state,
                        const order::Layout& layout) {
  order::ShardSizes sizes;
  std::vector<Groups> groups(state.streams.size());
  bool same_numbers = true;
  for (std::size_t i = 0; i < state.streams.size(); ++i) {
    const OpenStream &stream = planned[i], &own = snapshot->streams()[i];
    const bool is_subset = stream.settings().indices.has_value();
    if (is_subset) groups[i] = group_subset(stream, state.order.shuffle);
    sizes.push_back(is_subset ? groups[i].sizes : items_of(stream));
    same_numbers = same_numbers && !is_subset && !stream.view() &&
                   stream.version().samples == own.version().samples &&
                   sizes[i].size() == own.source().shards->size();
  }
  EpochSource source = planned.front().packed()
                           ? packed_rows(*snapshot, planned, state, layout, sizes)
                           : order_of_samples(planned, state, layout, sizes, groups);
  if (!same_numbers) {
    source.samples = std::make_unique<Renumbered>(std::move(snapshot), std::move(source.samples),
                                                  sizes, std::move(groups), state.order.shuffle);
  }
  return source;
}

}  // namespace mdsio
