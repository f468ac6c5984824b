#include "export/source.h"

#include "base/text.h"
#include "index/columns.h"
#include "index/history.h"
#include "index/snapshot.h"

namespace mdsio {

ExportSource::ExportSource(const Location& dataset, const ExportOptions& options)
    : options_(options), store_(dataset.open(options.storage)) {
  Index index = load_existing(*store_).index;
  if (!options.revision || options.revision == index.state.revision) {
    samples_ = index.samples();
    evolved_ = evolved_columns(index);
    shards_ = std::move(index.shards);
    return;
  }
  const DatasetVersion version = version_of_revision(*store_, index, *options.revision);
  auto shards = shards_at(*store_, index, version);
  if (!shards) {
    throw NotFound(cat(store_->url(), ": revision ", *options.revision,
                       " was replaced, and gc has removed its index"));
  }
  samples_ = version.samples;
  shards_ = std::move(*shards);
  if (has_evolved(index)) evolved_ = evolved_columns(shards_);
}

std::vector<SelectedColumn> ExportSource::columns_of(const ShardEntry& shard) const {
  return select_columns(shard.config->schema, evolved_.get(), options_.columns,
                        [&] { return store_->url(shard.file().basename); });
}

void ExportSource::for_each(const SampleGroup& group, const ByteSink& take) const {
  for (std::size_t i = 0; i < group.size(); ++i) {
    const auto place = [&] {
      return cat(store_->url(group.shard->file().basename), ": sample ", group.first + i);
    };
    prefix_errors(place, [&] { take(group[i]); });
  }
}

void ExportSource::report(const SampleGroup& group) const {
  if (options_.on_progress) options_.on_progress(group.first + group.size(), samples_);
}

}  // namespace mdsio
