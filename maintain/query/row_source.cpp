#include "maintain/query/row_source.h"

#include <algorithm>
#include <numeric>

#include "base/fork_shield.h"
#include "base/text.h"
#include "index/column_groups.h"
#include "index/columns.h"
#include "reader/epoch/open_stream.h"

namespace mdsio {

RowSource::RowSource(std::shared_ptr<Store> store, PastIndex revision, const RowQuery& query)
    : store_(std::move(store)), columns_(query.columns.value_or(std::vector<std::string>())) {
  Index& index = revision.index;
  const Columns all = all_columns(index);
  if (!columns_.empty() && !all.empty()) select_columns(Schema(all), columns_);
  if (query.where) where_.emplace("where", *query.where, all);
  if (query.key) key_.emplace(query.key_setting, *query.key, all);
  const bool needs_all = query.columns && query.columns->empty();
  std::vector<std::string> needed = columns_;
  for (const std::optional<Expression>* expression : {&where_, &key_}) {
    if (needs_all || !*expression) continue;
    std::ranges::move((*expression)->columns(), std::back_inserter(needed));
  }
  std::vector<ColumnGroup> groups;
  if (needs_all || !needed.empty()) groups = groups_with(index.state, needed);
  coverage_ = coverage_of(*store_, index.state, revision.samples, query.view, groups);
  added_ = AddedColumns::load(*store_, groups, index.shards, needed);
  evolved_ = evolved_columns(index);
  if (added_) evolved_ = added_->extend(evolved_);
  if (!query.view.empty()) {
    StoredView view = index.state.views.at(query.view);
    view.covered = samples();
    view_ = std::make_shared<const OpenView>(store_, load_view(*store_, view, index.shards));
  }
  shards_ = std::make_shared<const std::vector<ShardEntry>>(std::move(index.shards));
  find_bounds();
}

RowSource RowSource::open(const std::shared_ptr<Store>& store, const RevisionName& revision,
                          const RowQuery& query) {
  std::optional<RowSource> source;
  with_current_index(*store, [&](IndexSnapshot snapshot) {
    source.emplace(store, load_revision(*store, std::move(snapshot.index), revision), query);
  });
  source->coverage_.warn();
  return std::move(*source);
}

RowSource::RowSource(const OpenStream& stream, std::vector<std::string> columns)
    : store_(stream.source().store),
      shards_(stream.source().shards),
      coverage_{stream.version().samples},
      columns_(std::move(columns)),
      added_(stream.source().added),
      evolved_(stream.source().evolved),
      view_(stream.view()) {
  find_bounds();
}

void RowSource::find_bounds() {
  if (!view_) return;
  for (const ShardEntry& shard : *shards_) bounds_.push_back(bounds_.back() + shard.samples);
}

std::vector<SelectedColumn> RowSource::columns_of(const ShardEntry& shard) const {
  return select_columns(schema_of(shard), evolved_.get(), columns_,
                        [&] { return store_->url(shard.file().basename); });
}

std::unique_ptr<JoinedScanner> RowSource::scan(DatasetScanner::Prepare prepare,
                                               std::vector<bool> skipped, bool filters) const {
  skipped.resize(shards_->size());
  for (std::size_t i = 0; filters && view_ && i < skipped.size(); ++i) {
    if (view_->kept(i) == 0) skipped[i] = true;
  }
  const auto select = [this, filters, prepare = std::move(prepare)](SampleGroup& group) {
    group.selected.resize(group.size());
    std::iota(group.selected.begin(), group.selected.end(), 0U);
    if (filters) filter(group);
    if (prepare) prepare(group);
  };
  return std::make_unique<JoinedScanner>(*store_, *shards_, added_.get(), samples(), select,
                                         std::move(skipped));
}

void RowSource::filter(SampleGroup& group) const {
  const auto shard = static_cast<std::uint32_t>(group.shard - shards_->data());
  if (view_ && view_->has_bitmap(shard)) {
    const OpenView::Bits kept = view_->get(shard);
    const std::uint64_t first = group.first - bounds_[shard];
    std::erase_if(group.selected, [&](std::uint32_t i) { return !kept->bits()[first + i]; });
  }
  if (!where_) return;
  const ForkShield shield;
  Evaluator evaluator(*where_);
  const Schema& schema = schema_of(*group.shard);
  std::vector<std::uint32_t> passed;
  for_each(group, [&](std::uint64_t number, Bytes sample) {
    if (evaluator.is_true(schema, sample)) passed.push_back(number - group.first);
  });
  group.selected = std::move(passed);
}

std::string RowSource::describe(const SampleGroup& group, std::size_t i) const {
  return cat(store_->url(group.shard->file().basename), ": sample ", group.first + i);
}

std::vector<std::string> RowSource::columns_in_expressions() const {
  std::vector<std::string> names;
  for (const auto* expression : {&where_, &key_}) {
    if (*expression) std::ranges::copy((*expression)->columns(), std::back_inserter(names));
  }
  return names;
}

}  // namespace mdsio
