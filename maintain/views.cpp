#include <algorithm>

#include <mdsio/views.h>

#include "base/random.h"
#include "base/text.h"
#include "index/index_json.h"
#include "index/view_files.h"
#include "maintain/query/keys.h"
#include "maintain/ranges.h"
#include "maintain/restorer.h"

namespace mdsio {
namespace {

// Takes the numbers of the samples to keep, in order, and makes the entries of their shards.
class Selection {
 public:
  // `table` covers the samples that were judged before. An append may have filled its last shard.
  Selection(Store& store, std::span<const ShardEntry> shards, const ViewTable& table)
      : shards_(shards), builder_(table.files) {
    for (; shard_ < table.entries.size(); first_ += shards[shard_++].samples) {
      const ViewEntry& entry = table.entries[shard_];
      if (entry.covered < shards[shard_].samples) {
        bits_ = load_bitmap(store, table, shard_);
        break;
      }
      builder_.add(entry);
    }
    judged_ = first_ + bits_.size();
  }

  // Flags the shards that need not be read.
  std::vector<bool> judged_shards() const {
    std::vector<bool> flags(shard_, true);
    return flags;
  }

  void keep(std::uint64_t number) {
    if (number < judged_) return;
    move_to(number);
    bits_.push_back(true);
  }

  void keep(SampleRange range) {
    for (auto next = std::max(range.begin, judged_); next < range.end;
         next = first_ + bits_.size()) {
      move_to(next);
      bits_.append_set(std::min(range.end, first_ + shards_[shard_].samples) - next);
    }
  }

  std::vector<std::string> finish(Store& store, StoredView& view, std::uint64_t samples) {
    move_to(samples);
    if (bits_.size() != 0) builder_.add(bits_);
    return builder_.finish(store, view);
  }

 private:
  void move_to(std::uint64_t number) {
    for (; shard_ < shards_.size() && number >= first_ + shards_[shard_].samples; ++shard_) {
      bits_.resize(shards_[shard_].samples);
      first_ += bits_.size();
      builder_.add(std::exchange(bits_, {}));
    }
    bits_.resize(number - first_);
  }

  std::span<const ShardEntry> shards_;
  ViewBuilder builder_;
  std::size_t shard_ = 0;
  std::uint64_t first_ = 0, judged_ = 0;
  Bitmap bits_;  // Of `shard_`, so far.
};

std::string describe(const StoredView& view) {
  if (view.is_list()) return "a list of samples";
  std::string text = view.where.empty() ? "" : "where " + quote(view.where);
  if (!view.unique.empty()) text += cat(text.empty() ? "" : " and ", "unique ", quote(view.unique));
  return text;
}

void check_options(const ViewOptions& options) {
  if (options.samples && (options.where || options.unique)) {
    throw InvalidArgument("a view is a list of samples, or has where and unique, but not both");
  }
  if (!options.samples && (options.revision || !options.tag.empty())) {
    throw InvalidArgument("a view takes a revision only for the numbers in a list of samples");
  }
  if (options.where == "" || options.unique == "") {
    throw InvalidArgument(cat(options.where == "" ? "where" : "unique", " is empty"));
  }
}

// The view as it is to be before the scan: the stored one, or an empty one without a file.
StoredView starting_point(const Store& store, const IndexState& state, const std::string& name,
                          const ViewOptions& options) {
  StoredView view{.id = random_token(16),
                  .where = options.where.value_or(""),
                  .unique = options.unique.value_or("")};
  const bool is_defined = options.samples || !view.is_list();
  if (is_defined && (options.replace || !state.views.contains(name))) return view;
  const StoredView& stored = find_view(store, state, name);
  if (!is_defined && stored.is_list()) {
    throw InvalidArgument(cat(store.url(), ": the view ", quote(name), " is a list of samples, so ",
                              "only a longer list with --replace (replace=True) can extend it"));
  }
  if (is_defined &&
      (options.samples || stored.where != view.where || stored.unique != view.unique)) {
    throw AlreadyExists(cat(store.url(), ": the view ", quote(name), " exists, with ",
                            describe(stored), ". Use --replace (replace=True) to make it anew"));
  }
  if (!options.replace) return stored;
  return {.id = view.id, .where = stored.where, .unique = stored.unique};
}

// Returns how many samples the list covers.
std::uint64_t select_listed(const Store& store, const Index& index, const ViewOptions& options,
                            Selection& selection) {
  const RevisionName name{options.revision, options.tag};
  const DatasetVersion version = version_of(store, index, name);
  if (!keeps_numbers(index, version.lineage)) {
    throw Conflict(
        cat(store.url(), ": the samples have had other numbers since ", name.describe()));
  }
  const std::vector<SampleRange> ranges = normalize(*options.samples);
  check_within(store, ranges, name, version.samples);
  for (const SampleRange& range : ranges) selection.keep(range);
  return index.samples();
}

void select_matching(const RowSource& source, bool is_unique, const ViewOptions& options,
                     Selection& selection) {
  if (is_unique) {
    const Copies copies = find_copies(source, options.on_progress);
    for (std::uint64_t number = 0; number < source.samples(); ++number) {
      if (copies.selected[number] && !copies.later[number]) selection.keep(number);
    }
    return;
  }
  const auto drop_data = [](SampleGroup& group) { std::string().swap(group.data); };
  const auto scanner = source.scan(drop_data, selection.judged_shards());
  while (const auto group = scanner->next()) {
    for (const std::uint32_t i : group->selected) selection.keep(group->first + i);
    if (options.on_progress) options.on_progress(group->first + group->size(), source.samples());
  }
}

// The rest of the view would be judged by other values than its start.
void check_same_columns(const RowSource& source, const IndexState& state, const std::string& name) {
  const std::vector<std::string> read = source.columns_in_expressions();
  for (const ColumnGroup& group : state.groups) {
    for (const std::string& column : read) {
      if (group.revision <= state.views.at(name).revision || !group.columns.contains(column))
        continue;
      throw Conflict(cat(source.store().url(), ": the column ", quote(column),
                         " was made anew after the view ", quote(name),
                         ". Use --replace (replace=True) to judge all samples by the new values"));
    }
  }
}

std::string file_of(const IndexState& state, const std::string& name) {
  return state.views.contains(name) ? state.views.at(name).file : "";
}

void take_out(Store& store, IndexEdit& edit, const std::string& name) {
  NeededFiles needed(store, /*is_lenient=*/true);
  retire_unneeded(edit, needed.of(find_view(store, edit.index.state, name)));
  edit.index.state.views.erase(name);
  edit.retires_index = true;
}

}  // namespace

ViewResult make_view(const Location& dataset, const std::string& name, const ViewOptions& options) {
  check_name("view", name);
  check_options(options);
  const auto store = dataset.open(options.storage);
  IndexSnapshot snapshot = load_existing(*store);
  const Index base = snapshot.index;
  check_index_writable(*store, base);
  StoredView view = starting_point(*store, base.state, name, options);
  const StoredView before = view;
  const bool is_new = before.file.empty();
  store->check_writable(false);

  Selection selection(*store, base.shards,
                      is_new ? ViewTable() : load_view(*store, before, base.shards));
  std::uint64_t covered = 0;
  if (options.samples) {
    covered = select_listed(*store, base, options, selection);
  } else {
    RowQuery query{.key_setting = "unique"};
    if (!view.where.empty()) query.where = view.where;
    if (!view.unique.empty()) query.key = view.unique;
    const RowSource source(store, {base, base.samples()}, query);
    if (!is_new) check_same_columns(source, base.state, name);
    source.coverage().warn();
    covered = source.samples();
    if (!is_new && covered <= before.covered) {
      store->sync(kIndexName);
      return {before.kept, before.covered, 0, base.state.revision};
    }
    select_matching(source, !view.unique.empty(), options, selection);
  }
  const std::vector<std::string> files = selection.finish(*store, view, covered);

  commit(*store, snapshot, "view", [&](IndexEdit& edit) {
    IndexState& state = edit.index.state;
    if (state.lineage != base.state.lineage || file_of(state, name) != file_of(base.state, name)) {
      throw Conflict(cat(store->url(), ": the shards or the view ", quote(name), " changed during ",
                         "the scan, so nothing was stored. Make the view again"));
    }
    check_not_collected(*store, edit.index, base.state.gc_revision, files);
    if (is_new && state.views.contains(name)) take_out(*store, edit, name);
    if (is_new) view.revision = state.revision;
    if (!is_new) edit.retire(before.file);
    state.views[name] = view;
    return true;
  });
  return {view.kept, view.covered, view.kept - before.kept, snapshot.index.state.revision};
}

void remove_view(const Location& dataset, const std::string& name, const StorageOptions& storage) {
  const auto store = dataset.open(storage);
  IndexSnapshot snapshot = load_existing(*store);
  store->check_writable(false);
  commit(*store, snapshot, "remove-view", [&](IndexEdit& edit) {
    take_out(*store, edit, name);
    return true;
  });
}

}  // namespace mdsio
