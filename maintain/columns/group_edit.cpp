#include "maintain/columns/group_edit.h"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

#include <mdsio/warning.h>

#include "base/random.h"
#include "base/text.h"
#include "index/column_groups.h"
#include "index/needed_files.h"
#include "index/revisions.h"
#include "maintain/query/expression.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

std::string list_names(const Columns& columns) {
  std::string names;
  for (const auto& column : columns) names += cat(names.empty() ? "" : ",", column.first);
  return names;
}

[[noreturn]] void refuse_existing(const Store& store, const Index& index, const std::string& name,
                                  const Columns& columns) {
  const std::string subject = cat(store.url(), ": the column ", quote(name), " exists already");
  const std::vector<ColumnGroup> groups = groups_with(index.state, {&name, 1});
  if (groups.empty()) throw AlreadyExists(subject + ", and a shard's own columns never change");
  const ColumnGroup& group = groups.front();
  const std::string how =
      group.columns != columns
          ? cat(". It was added as ", printable(Schema(group.columns).describe()))
          : cat(". It was added by the job ", quote(group.job),
                ", and only a job of that name may ",
                "fill in more, so that all its values are made alike");
  throw AlreadyExists(cat(subject, how, ". To make it anew, first run `mds add-columns ",
                          shell_word(store.url()), " --remove ",
                          shell_word(list_names(group.columns)), '`'));
}

void warn_of_views(const Store& store, const Index& before,
                   const std::vector<std::string>& removed) {
  const Columns columns = all_columns(before);
  const auto reads_one = [&](const std::string& text) {
    try {
      const std::vector<std::string> read = Expression("where", text, columns).columns();
      return std::ranges::find_first_of(read, removed) != read.end();
    } catch (const InvalidArgument&) {
      return false;  // It is empty, or reads a column that was removed earlier.
    }
  };
  for (const auto& [name, view] : before.state.views) {
    if (!reads_one(view.where) && !reads_one(view.unique)) continue;
    warn(cat(printable(store.url()), ": the view ", quote(name),
             " keeps the samples that the removed values ",
             "chose. Once they are made anew, run `mds view ", shell_word(store.url()), ' ',
             shell_word(name), " --replace`"));
  }
}

const ColumnGroup* made_by(const Index& index, const Columns& columns, const std::string& job) {
  const auto found = std::ranges::find_if(index.state.groups, [&](const ColumnGroup& group) {
    return group.columns == columns && group.job == job;
  });
  return found == index.state.groups.end() ? nullptr : &*found;
}

}  // namespace

GroupEdit plan_group(const Store& store, const Index& index, const Columns& columns,
                     const std::string& job) {
  if (columns.empty()) throw InvalidArgument("there is no column to add");
  GroupEdit edit{Schema(columns).to_columns(), job, "", index.state.lineage, {0, index.samples()}};
  if (const ColumnGroup* group = made_by(index, edit.columns, job)) {
    edit.group = group->id;
    edit.samples.begin = group->covered;
    return edit;
  }
  const Columns existing = all_columns(index);
  for (const auto& [name, encoding] : columns) {
    if (existing.contains(name)) refuse_existing(store, index, name, edit.columns);
    for (const auto& other : existing) {
      if (!boost::iequals(name, other.first)) continue;
      throw AlreadyExists(cat(store.url(), ": expressions could not tell ", quote(name),
                              " from the column ", quote(other.first),
                              ", since they ignore case. Choose another name"));
    }
  }
  return edit;
}

WriterOptions group_options(const Columns& columns, const std::string& compression,
                            std::span<const ShardEntry> own) {
  WriterOptions options{.columns = columns, .compression = compression, .max_workers = 2};
  options.piece_size = resolve_piece_size({}, *resolve_config(options, nullptr),
                                          own.empty() ? nullptr : &own.back());
  return options;
}

bool is_done(const Index& index, const GroupEdit& edit) {
  const ColumnGroup* group = made_by(index, edit.columns, edit.job);
  return group != nullptr && keeps_numbers(index, edit.lineage) &&
         group->covered >= edit.samples.end;
}

AddColumnsResult commit_group(Store& store, IndexSnapshot snapshot, const GroupEdit& planned,
                              const std::vector<ShardEntry>& shards,
                              const std::function<void(const Index&)>& check_files) {
  const std::string id = random_token(16);
  const bool has_changed = commit(store, snapshot, "add-columns", [&](IndexEdit& edit) {
    if (is_done(edit.index, planned)) return false;
    const GroupEdit now = plan_group(store, edit.index, planned.columns, planned.job);
    if (!keeps_numbers(edit.index, planned.lineage) || now.group != planned.group ||
        now.samples.begin != planned.samples.begin) {
      throw Conflict(cat(store.url(),
                         ": the samples were renumbered, or the columns changed, while ",
                         "their values were made. Nothing was added; add them again"));
    }
    check_files(edit.index);
    std::vector<ColumnGroup>& groups = edit.index.state.groups;
    std::vector<ShardEntry> all;
    auto group = std::ranges::find(groups, planned.group, &ColumnGroup::id);
    if (group == groups.end()) {
      group = groups.insert(group, {id, edit.index.state.revision, planned.columns, planned.job});
    } else {
      all = load_group(store, *group);
      edit.retire(group->file);
    }
    all.insert(all.end(), shards.begin(), shards.end());
    store_group(store, *group, std::move(all));
    return true;
  });
  return {.columns = planned.columns,
          .samples = has_changed ? planned.samples.end - planned.samples.begin : 0,
          .revision = snapshot.index.state.revision};
}

void remove_columns(const Location& dataset, const std::vector<std::string>& columns,
                    const StorageOptions& storage) {
  if (columns.empty()) throw InvalidArgument("there is no column to remove");
  const auto store = dataset.open(storage);
  IndexSnapshot snapshot = load_existing(*store);
  store->check_writable(false);
  NeededFiles needed(*store, /*is_lenient=*/true);
  const Index before = snapshot.index;
  commit(*store, snapshot, kRemoveColumns, [&](IndexEdit& edit) {
    IndexState& state = edit.index.state;
    for (const std::string& name : columns) {
      if (!groups_with(state, {&name, 1}).empty()) continue;
      throw InvalidArgument(cat(store->url(), ": there is no added column ", quote(name),
                                ", and only added ones can be removed. `mds info` lists them"));
    }
    for (const ColumnGroup& group : groups_with(state, columns)) {
      for (const auto& [name, encoding] : group.columns) {
        if (std::ranges::count(columns, name) != 0) continue;
        throw InvalidArgument(cat(store->url(), ": the columns ", quote(list_names(group.columns)),
                                  " were added together, and can only be removed together"));
      }
      retire_unneeded(edit, needed.of(group));
      std::erase_if(state.groups, [&](const ColumnGroup& other) { return other.id == group.id; });
    }
    edit.retires_index = true;
    return true;
  });
  warn_of_views(*store, before, columns);
}

}  // namespace mdsio
