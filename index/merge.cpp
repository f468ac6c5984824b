#include <algorithm>
#include <map>
#include <unordered_set>

#include <mdsio/merge.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/columns.h"
#include "index/commit.h"
#include "index/mirror.h"
#include "index/names.h"
#include "index/needed_files.h"
#include "index/parts.h"
#include "index/report.h"

namespace mdsio {
namespace {

using Shards = std::vector<ShardEntry>;

bool same_shards(Shards a, Shards b) {
  const auto name = [](const ShardEntry& shard) -> const std::string& {
    return shard.raw.basename;
  };
  std::ranges::stable_sort(a, {}, name);
  std::ranges::stable_sort(b, {}, name);
  return a == b;
}

// Works out the merged shard list from the root's own and those of the parts.
class Merger {
 public:
  Merger(Store& root, const FoundParts& found) : root_(root), found_(found) {
    for (std::size_t i = 0; i < found.parts.size(); ++i) numbers_[found.parts[i].folder] = i;
  }

  Shards merge(const Shards& old, MergeResult& result) const {
    std::vector<Shards> old_of_part(found_.parts.size());
    for (const ShardEntry& shard : old) {
      if (const auto part = part_of(shard)) old_of_part[*part].push_back(shard);
    }
    std::vector<bool> unchanged;
    for (std::size_t i = 0; i < found_.parts.size(); ++i) {
      const Part& part = found_.parts[i];
      unchanged.push_back(same_shards(old_of_part[i], part.index.shards));
      if (!unchanged[i])
        (old_of_part[i].empty() ? result.added : result.replaced).push_back(part.folder);
    }

    Shards merged;
    std::vector<bool> placed = unchanged;
    const auto place = [&](std::size_t i) {
      const Shards& shards = found_.parts[i].index.shards;
      if (!placed[i]) merged.insert(merged.end(), shards.begin(), shards.end());
      placed[i] = true;
    };
    for (const ShardEntry& shard : old) {
      const auto part = part_of(shard);
      if (part && !unchanged[*part]) {
        place(*part);
      } else if (part || !is_gone(shard)) {
        merged.push_back(shard);
      } else if (const std::string folder(folder_of(shard.raw.basename));
                 std::ranges::count(result.removed, folder) == 0) {
        result.removed.push_back(folder);
      }
    }
    for (std::size_t i = 0; i < found_.parts.size(); ++i) place(i);
    return merged;
  }

  void check_names(const Shards& merged) const {
    std::unordered_set<std::string_view> names;
    for (const ShardEntry& shard : merged) {
      if (!names.insert(shard.file().basename).second) {
        throw CorruptData(
            cat(root_.url(shard.file().basename), ": an index names this shard twice"));
      }
    }
  }

  // For a merge without `evolve`. The shards of an evolved part count with all of its columns. A
  // root that has evolved takes whatever leaves its columns as they are.
  void check_columns(const Index& root, const Shards& merged) const {
    if (has_evolved(root) && dataset_columns(root) == widest_columns(merged)) return;
    std::vector<std::shared_ptr<const EvolvedColumns>> evolved;
    evolved.reserve(found_.parts.size());
    for (const Part& part : found_.parts) evolved.push_back(evolved_columns(part.index));
    const ShardEntry* first_shard = nullptr;
    const Schema *first = nullptr, *checked = nullptr;
    for (const ShardEntry& shard : merged) {
      const auto part = part_of(shard);
      if (!part && has_evolved(root)) continue;
      const Schema& own = part && evolved[*part] ? evolved[*part]->schema : shard.config->schema;
      if (first == nullptr) {
        first = &own;
        first_shard = &shard;
      }
      if (std::exchange(checked, &own) == &own || *first == own) continue;
      throw InvalidArgument(cat(url_of_part(shard), ": its columns differ from those of ",
                                url_of_part(*first_shard), " (", first->describe(),
                                "): ", first->describe_difference(own),
                                ". Use --evolve (evolve=True) to merge them all the same"));
    }
  }

 private:
  std::optional<std::size_t> part_of(const ShardEntry& shard) const {
    for (auto folder = folder_of(shard.raw.basename); !folder.empty(); folder = folder_of(folder)) {
      if (const auto found = numbers_.find(folder); found != numbers_.end()) return found->second;
    }
    return std::nullopt;
  }

  std::string url_of_part(const ShardEntry& shard) const {
    const auto part = part_of(shard);
    return root_.url(part ? found_.parts[*part].folder : folder_of(shard.raw.basename));
  }

  // A shard is gone only if its whole folder is, checksums aside. One missing shard is damage, not
  // a removed part.
  bool is_gone(const ShardEntry& shard) const {
    const std::string folder(folder_of(shard.file().basename));
    if (folder.empty() || found_.sizes.contains(shard.file().basename)) return false;
    auto [known, fresh] = gone_.try_emplace(folder);
    if (fresh) {
      known->second =
          std::ranges::all_of(root_.list(folder + '/'), is_checksums_name, &ObjectInfo::key);
    }
    return known->second;
  }

  Store& root_;
  const FoundParts& found_;
  std::map<std::string, std::size_t, std::less<>> numbers_;
  mutable std::map<std::string, bool> gone_;
};

void check_found(const Store& root, const FoundParts& found, const MergeOptions& options) {
  if (!found.incomplete.empty() && !options.skip_incomplete) {
    throw InvalidArgument(cat(
        root.url(found.incomplete.front()), ": this folder has shards but no index.json",
        found.incomplete.size() > 1 ? cat(", and so have ", found.incomplete.size() - 1, " more")
                                    : "",
        ". Let its writer finish, or pass over it with --skip-incomplete (skip_incomplete=True)"));
  }
  if (found.parts.empty()) {
    throw NotFound(
        cat(root.url(), ": there is nothing to merge: no folder below has an index.json"));
  }
}

}  // namespace

MergeResult merge_index(const Location& root, const MergeOptions& options) {
  const auto store = root.open(options.storage);
  IndexSnapshot snapshot = load_snapshot(*store);
  if (!options.dry_run) store->check_writable(!snapshot.exists());
  const FoundParts found = find_parts(store, snapshot.index, options);
  check_found(*store, found, options);
  const auto mirror =
      options.keep_local.empty() || options.dry_run ? nullptr : Location(options.keep_local).open();
  if (mirror) check_mirror(*mirror, snapshot.index);

  const Merger merger(*store, found);
  MergeResult result;
  const Change change = [&](IndexEdit& edit) {
    result = {.skipped = found.incomplete};
    for (const Part& part : found.parts) result.parts.push_back(part.folder);
    const Shards& old = edit.index.shards;
    Shards merged = merger.merge(old, result);
    result.changed = !edit.existed || merged != old;
    if (result.changed) merger.check_names(merged);
    if (result.changed && !options.evolve) merger.check_columns(edit.index, merged);
    edit.new_lineage = std::ranges::mismatch(old, merged).in1 != old.end();
    if (edit.new_lineage) refuse_views_and_groups(*store, edit.index, "merge");
    edit.index.shards = std::move(merged);
    if (result.changed) mark_if_evolved(*store, edit.index);
    if (merge_reports(*store, found.parts, result.removed, options.dry_run, edit)) {
      result.changed = true;
    }
    result.report = edit.index.report();
    result.shards = edit.index.shards.size();
    result.samples = edit.index.samples();
    return result.changed;
  };
  if (options.dry_run) {
    IndexEdit edit{.index = snapshot.index, .existed = snapshot.exists()};
    change(edit);
  } else {
    commit(*store, snapshot, "merge", change);
  }
  if (mirror) write_mirror(*mirror, snapshot.index);
  result.revision = snapshot.index.state.revision;
  for (const Part& part : found.parts) {
    if (part.index.state.views.empty() && part.index.state.groups.empty()) continue;
    warn(cat(store->url(part.folder), ": a merge does not take the views and added columns of ",
             "this part. Make them on the merged dataset"));
  }
  for (const std::string& folder : result.removed) {
    warn(cat(store->url(folder), ": this folder is gone, so the merge leaves its samples out"));
  }
  return result;
}

}  // namespace mdsio
