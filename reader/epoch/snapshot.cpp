#include "reader/epoch/snapshot.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "format/column_selection.h"
#include "reader/cache/shard_cache.h"
#include "reader/order/mix.h"
#include "reader/shard/added_columns.h"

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

}  // namespace

DatasetSnapshot::DatasetSnapshot(std::vector<OpenStream> streams, const DatasetOptions& options,
                                 const DatasetSnapshot* earlier)
    : streams_(std::move(streams)) {
  std::vector<StreamShards> sources;
  bool same_shards = earlier != nullptr;
  for (const OpenStream& stream : streams_) {
    if (same_shards) {
      const StreamShards& before = earlier->streams_[sources.size()].source();
      same_shards = stream.source().shards == before.shards &&
                    stream.source().evolved == before.evolved &&
                    stream.source().added == before.added;
    }
    has_evolved_ |= stream.source().evolved != nullptr;
    sources.push_back(stream.source());
    sample_bounds_.push_back(sample_bounds_.back() + stream.size());
    shard_bounds_.push_back(shard_bounds_.back() + stream.source().shards->size());
  }
  if (!options.columns.empty()) check_columns(schemas(), options.columns);
  reader_ = same_shards
                ? earlier->reader_
                : std::make_shared<const SampleReader>(
                      sources,
                      ReadOptions{.cache_limit = options.cache_limit, .columns = options.columns},
                      earlier != nullptr ? earlier->reader_.get() : nullptr);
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
  if (std::ranges::any_of(streams_, [](const OpenStream& stream) { return !!stream.view(); })) {
    load_bitmaps(indices);
  }
  std::vector<SampleRef> refs;
  refs.reserve(indices.size());
  for (const std::uint64_t index : indices) refs.push_back(locate(index));
  return refs;
}

void DatasetSnapshot::load_bitmaps(std::span<const std::uint64_t> indices) const {
  std::map<std::uint32_t, std::set<std::uint32_t>> needed;
  for (const std::uint64_t index : indices) {
    if (index >= size()) continue;
    const std::uint32_t stream = order::part_at(sample_bounds_, index);
    const auto& view = streams_[stream].view();
    if (!view) continue;
    const std::uint32_t shard = view->locate(index - sample_bounds_[stream]).first;
    if (view->has_bitmap(shard)) needed[stream].insert(shard);
  }
  for (const auto& [stream, shards] : needed) {
    streams_[stream].view()->get(std::vector(shards.begin(), shards.end()));
  }
}

std::uint64_t DatasetSnapshot::stored_number(std::uint64_t index) const {
  locate(index);  // Checks the range.
  const std::uint32_t stream = order::part_at(sample_bounds_, index);
  return streams_[stream].stored_number(index - sample_bounds_[stream]);
}

const OpenStream& DatasetSnapshot::stream_of(std::uint64_t index) const {
  return streams_[order::part_at(sample_bounds_, index)];
}

std::string DatasetSnapshot::describe(std::uint64_t index) const {
  return cat(reader_->cache()->table().describe(locate(index)), " (", index, " of the dataset)");
}

std::vector<const Schema*> DatasetSnapshot::schemas() const {
  std::vector<const Schema*> schemas;
  for (const OpenStream& stream : streams_) {
    const ShardConfig* previous = nullptr;
    for (const ShardEntry& shard : *stream.source().shards) {
      if (shard.samples == 0 || std::exchange(previous, shard.config.get()) == shard.config.get())
        continue;
      const Schema* last = &joined_schema(stream.source().added.get(), shard);
      const auto is_same = [&](const Schema* schema) { return *schema == *last; };
      if (std::ranges::none_of(schemas, is_same)) schemas.push_back(last);
    }
  }
  return schemas;
}

}  // namespace mdsio
