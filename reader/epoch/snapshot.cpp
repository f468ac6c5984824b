#include "reader/epoch/snapshot.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "format/column_selection.h"
#include "reader/order/order.h"

namespace mdsio {
namespace {

// Streams may differ in their columns, so a name is refused here only if no shard has it.
void check_columns(const std::vector<const Schema*>& schemas,
                   const std::vector<std::string>& columns) {
  for (const std::string& name : columns) {
    const auto has_it = [&](const Schema* schema) { return schema->find(name).has_value(); };
    if (!schemas.empty() && std::ranges::none_of(schemas, has_it)) {
      select_columns(*schemas.front(), {&name, 1});
    }
  }
}

/// How the order sees a stream that is a subset: as groups of samples that each lie in one shard.
struct Groups {
  std::vector<std::uint32_t> sizes;
  std::vector<std::uint32_t> shards;  // Of each group.
  std::vector<std::uint64_t> picks;   // The places in `indices`, group by group; empty if in turn.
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
    }
    ++groups.sizes.back();
  }
  return groups;
}

/// Turns the order's numbers into the view's. They differ where a stream is a subset, or has grown
/// since the epoch began.
class Renumbered final : public SampleSource {
 public:
  Renumbered(std::shared_ptr<const DatasetSnapshot> view, std::unique_ptr<SampleSource> order,
             const order::ShardSizes& sizes, std::vector<Groups> groups)
      : view_(std::move(view)), order_(std::move(order)), groups_(std::move(groups)) {
    for (const std::vector<std::uint32_t>& stream : sizes) {
      samples_.push_back(std::accumulate(stream.begin(), stream.end(), samples_.back()));
      shards_.push_back(shards_.back() + stream.size());
    }
  }

  bool next_batch(std::vector<SampleRef>& refs) override {
    const std::size_t first = refs.size();
    if (!order_->next_batch(refs)) return false;
    for (SampleRef& ref : std::span(refs).subspan(first)) {
      const std::uint32_t stream = order::part_at(samples_, ref.index);
      const Groups& groups = groups_[stream];
      std::uint64_t index = ref.index - samples_[stream];
      if (!groups.picks.empty()) index = groups.picks[index];
      if (!groups.shards.empty()) ref.sample = view_->streams()[stream].locate(index).sample;
      ref.index = view_->first_sample(stream) + index;
      ref.shard = shard(stream, ref.shard);
    }
    return true;
  }

  ReadAhead read_ahead() override {
    std::unordered_set<std::uint32_t> listed;
    const auto translate = [&](const std::vector<std::uint32_t>& numbers) {
      std::vector<std::uint32_t> shards;
      for (const std::uint32_t number : numbers) {
        const std::uint32_t real = shard(order::part_at(shards_, number), number);
        if (listed.insert(real).second) shards.push_back(real);
      }
      return shards;
    };
    const ReadAhead read_ahead = order_->read_ahead();
    return {translate(read_ahead.current), translate(read_ahead.next)};
  }

 private:
  std::uint32_t shard(std::uint32_t stream, std::uint32_t number) const {
    const auto own = static_cast<std::uint32_t>(number - shards_[stream]);
    const std::vector<std::uint32_t>& shards = groups_[stream].shards;
    return view_->first_shard(stream) + (shards.empty() ? own : shards[own]);
  }

  std::shared_ptr<const DatasetSnapshot> view_;
  std::unique_ptr<SampleSource> order_;
  std::vector<Groups> groups_;
  std::vector<std::uint64_t> samples_{0};  // The streams' bounds, as the order counts.
  std::vector<std::uint64_t> shards_{0};
};

}  // namespace

DatasetSnapshot::DatasetSnapshot(std::vector<OpenStream> streams, const DatasetOptions& options,
                                 const DatasetSnapshot* earlier)
    : streams_(std::move(streams)) {
  std::vector<StreamShards> sources;
  bool same_shards = earlier != nullptr;
  for (const OpenStream& stream : streams_) {
    same_shards =
        same_shards && stream.source().shards == earlier->streams_[sources.size()].source().shards;
    sources.push_back(stream.source());
    sample_bounds_.push_back(sample_bounds_.back() + stream.size());
    shard_bounds_.push_back(shard_bounds_.back() + stream.source().shards->size());
  }
  if (!options.columns.empty()) check_columns(schemas(), options.columns);
  reader_ = same_shards ? earlier->reader_
                        : std::make_shared<const SampleReader>(
                              sources, ReadOptions{.cache_limit = options.cache_limit,
                                                   .columns = options.columns});
}

SampleRef DatasetSnapshot::locate(std::uint64_t index) const {
  if (index >= size()) {
    throw OutOfRange(cat("there is no sample ", index, " in a dataset of ", size(), " samples"));
  }
  const std::uint32_t stream = order::part_at(sample_bounds_, index);
  const SampleRef ref = streams_[stream].locate(index - sample_bounds_[stream]);
  return {index, shard_bounds_[stream] + ref.shard, ref.sample};
}

std::vector<SampleRef> DatasetSnapshot::locate(std::span<const std::uint64_t> indices) const {
  std::vector<SampleRef> refs;
  refs.reserve(indices.size());
  for (const std::uint64_t index : indices) refs.push_back(locate(index));
  return refs;
}

std::string DatasetSnapshot::describe(std::uint64_t index) const {
  const std::uint32_t stream = order::part_at(sample_bounds_, index);
  const SampleRef ref = streams_[stream].locate(index - sample_bounds_[stream]);
  const StreamShards& source = streams_[stream].source();
  return cat(source.store->url((*source.shards)[ref.shard].file().basename), ": sample ",
             ref.sample, " (", index, " of the dataset)");
}

std::vector<const Schema*> DatasetSnapshot::schemas() const {
  std::vector<const Schema*> schemas;
  const Schema* last = nullptr;
  for (const OpenStream& stream : streams_) {
    for (const ShardEntry& shard : *stream.source().shards) {
      if (shard.samples == 0 || &shard.config->schema == last) continue;
      last = &shard.config->schema;
      const auto is_same = [&](const Schema* schema) { return *schema == *last; };
      if (std::ranges::none_of(schemas, is_same)) schemas.push_back(last);
    }
  }
  return schemas;
}

std::unique_ptr<SampleSource> planned_samples(std::shared_ptr<const DatasetSnapshot> view,
                                              const EpochState& plan, const order::Layout& layout) {
  order::ShardSizes sizes;
  std::vector<Groups> groups(plan.streams.size());
  bool same_numbers = true;
  for (std::size_t i = 0; i < plan.streams.size(); ++i) {
    const OpenStream& stream = view->streams()[i];
    const bool is_subset = stream.settings().indices.has_value();
    if (is_subset) groups[i] = group_subset(stream, plan.order.shuffle);
    sizes.push_back(is_subset ? std::move(groups[i].sizes)
                              : stream.shard_sizes(plan.streams[i].version.samples));
    same_numbers = same_numbers && !is_subset && stream.version() == plan.streams[i].version;
  }
  auto order = std::make_unique<order::Order>(plan.order, sizes, layout, plan.position);
  if (same_numbers) return order;
  return std::make_unique<Renumbered>(std::move(view), std::move(order), sizes, std::move(groups));
}

}  // namespace mdsio
