#include "index/gc.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "index/commit.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/needed_files.h"
#include "store/access.h"
#include "store/local/commit_lock.h"

namespace mdsio {
namespace {

constexpr std::size_t kRemoveThreads = 8;
constexpr std::uint64_t kRoomForCommit = 1 << 20;  // Besides the index itself.

// Adds the files below `prefix` that `index` needs, relative to the prefix.
void add_named(NeededFiles& needed, const Index& index, std::string_view prefix, FileNames& names) {
  const auto add = [&](const std::string& name) {
    const std::string key = std::filesystem::path(name).lexically_normal();
    if (key.starts_with(prefix)) names.insert(key.substr(prefix.size()));
  };
  for (const std::string& file : needed.with_tags(index)) add(file);
  for (const ShardEntry& shard : index.shards) add(shard.raw.basename);
  for (const auto& part : index.state.part_reports) {
    for (const RejectsFile& rejects : part.second.rejects) add(rejects.file);
  }
}

FileNames named_above(const Location& dataset, const Store& store, const StorageOptions& options) {
  FileNames names;
  for_each_index_above(dataset, store, options,
                       [&](Store& above, const Index& index, std::string_view prefix) {
                         NeededFiles needed(above);
                         add_named(needed, index, prefix, names);
                       });
  return names;
}

// `files` is sorted by key.
const ObjectInfo* find_file(const std::vector<ObjectInfo>& files, std::string_view key) {
  const auto found = std::ranges::lower_bound(files, key, std::less<>(), &ObjectInfo::key);
  return found != files.end() && found->key == key ? &*found : nullptr;
}

// A listing is not atomic: it can show the checksums of a new shard and miss the shard. Those are
// left out, so that checksums without a shard in the result are orphans.
std::vector<ObjectInfo> list_files(Store& store) {
  std::vector<ObjectInfo> files = store.list();
  FileNames missed;
  for (const ObjectInfo& file : files) {
    const std::string_view shard = shard_of_checksums(file.key);
    if (!shard.empty() && find_file(files, shard) == nullptr && store.stat(shard)) {
      missed.insert(file.key);
    }
  }
  std::erase_if(files, [&](const ObjectInfo& file) { return missed.contains(file.key); });
  return files;
}

// Selects the files to remove, and records that in `index`. Files retired or written up to
// `deadline` are due. Another tool changed the index at `edited`, and may have dropped any file
// from it. Returns false if nothing changes.
bool select_garbage(const std::vector<ObjectInfo>& files, NeededFiles& own,
                    const FileNames& needed_above, Time deadline, Time edited, Index& index,
                    Garbage& result) {
  result = {};
  IndexState& state = index.state;
  FileNames needed = needed_above;
  add_named(own, index, "", needed);
  Folders datasets;
  for (const ObjectInfo& file : files) {
    if (basename_of(file.key) == kIndexName) datasets.emplace(folder_of(file.key));
  }
  std::unordered_map<std::string_view, Time> retired;
  for (const RetiredFile& file : state.retired) retired[file.file] = file.time;

  for (const ObjectInfo& file : files) {
    // Block checksums share the fate of their shard, whenever they were written.
    const bool is_checksums = is_checksums_name(file.key);
    const std::string key(is_checksums ? shard_of_checksums(file.key) : file.key);
    if (!is_our_name(key) || needed.contains(key)) continue;
    const auto retirement = retired.find(key);
    const bool was_committed = retirement != retired.end();
    // An unknown shard in a subfolder may belong to a part that has not committed yet.
    const std::string_view folder = folder_of(file.key);
    const bool is_in_part = !folder.empty() && !is_lock_folder(folder) && folder != kHiddenFolder;
    if (was_committed ? lies_within(file.key, datasets) : is_in_part) continue;
    const ObjectInfo* shard = is_checksums ? find_file(files, key) : nullptr;
    const Time written = shard != nullptr ? shard->modified : file.modified;
    const bool due = (was_committed ? retirement->second : std::max(written, edited)) <= deadline;
    (due ? result.due : result.waiting).push_back(file);
    // No writer can commit an orphan, and other checksums are covered by their shard's time.
    if (due && !was_committed && !is_checksums)
      state.gc_cutoff = std::max(state.gc_cutoff, written);
  }
  state.gc_revision = state.revision;
  const auto forgotten = std::erase_if(state.retired, [&](const RetiredFile& file) {
    return file.time <= deadline && !needed_above.contains(file.file);
  });
  return forgotten != 0 || !result.due.empty();
}

// Without an index, nothing says which shards are garbage.
IndexSnapshot load_for_collection(Store& store, std::span<const ObjectInfo> files) {
  try {
    return load_existing(store);
  } catch (const NotFound& error) {
    if (std::ranges::none_of(files, is_shard_name, &ObjectInfo::key)) throw;
    throw NotFound(cat(error.what(),
                       ". If a writer died before its first commit, `mds reindex` keeps its "
                       "shards, and removing the folder frees their room"));
  }
}

Time last_edit(const IndexSnapshot& snapshot) {
  return snapshot.index.state.revision == 0 ? snapshot.file.modified : snapshot.index.state.adopted;
}

class Collection {
 public:
  Collection(const Location& dataset, const StorageOptions& options, std::chrono::seconds grace)
      : store_(dataset.open(options)),
        files_(list_files(*store_)),
        snapshot_(load_for_collection(*store_, files_)),
        needed_above_(named_above(dataset, *store_, options)),
        // With no grace period every file is due, even if another machine's clock is ahead.
        deadline_(grace.count() == 0 ? Time::max() : now() - grace) {}

  Garbage find() {
    Garbage garbage;
    Index index = snapshot_.index;
    select_garbage(files_, needed_, needed_above_, deadline_, last_edit(snapshot_), index, garbage);
    return garbage;
  }

  Garbage run() {
    Garbage garbage;
    try {
      garbage = commit_cutoff();
    } catch (const DiskFull&) {
      garbage = commit_on_full_disk();
    }
    remove(garbage.due);
    return garbage;
  }

  bool is_outdated() const { return load_snapshot(*store_).version != snapshot_.version; }

 private:
  Garbage commit_cutoff() {
    store_->check_writable(false);
    Garbage garbage;
    commit(*store_, snapshot_, "gc", [&](IndexEdit& edit) {
      if (!edit.existed) throw Conflict(cat(store_->url(), ": the index was removed meanwhile"));
      return select_garbage(files_, needed_, needed_above_, deadline_, last_edit(snapshot_),
                            edit.index, garbage);
    });
    return garbage;
  }

  Garbage commit_on_full_disk() {
    FileNames names;
    for (const RetiredFile& file : snapshot_.index.state.retired) names.insert(file.file);
    std::vector<ObjectInfo> temporary, retired, uncommitted;
    for (const ObjectInfo& file : find().due) {
      const std::string key(is_checksums_name(file.key) ? shard_of_checksums(file.key) : file.key);
      const bool is_temporary = key.ends_with(kTemporarySuffix);
      (is_temporary ? temporary : names.contains(key) ? retired : uncommitted).push_back(file);
    }
    remove(temporary);
    try {
      return commit_in_place_of(retired);
    } catch (const DiskFull&) {
      // Only a revert or a tag could name them again, and the disk has no room for those either.
      remove(retired);
    }
    try {
      return commit_cutoff();
    } catch (const DiskFull&) {
      if (uncommitted.empty()) throw;
    }
    return commit_in_place_of(std::move(uncommitted));
  }

  // Another commit could still name these files. So the oldest, as many as make room for the
  // index, are held in memory, and are put back unless the cut-off turns out to cover them.
  Garbage commit_in_place_of(std::vector<ObjectInfo> files) {
    std::ranges::sort(files, {}, &ObjectInfo::modified);
    std::map<std::string, Buffer> held;
    const auto put_back = [&] {
      for (const auto& [key, bytes] : held) store_->create(key, BytesPayload(bytes.view()));
    };
    Garbage garbage;
    try {
      std::uint64_t freed = 0;
      for (const ObjectInfo& file : files) {
        if (freed > 2 * snapshot_.file.size + kRoomForCommit) break;
        auto object = store_->get(file.key, Range::kToEnd);
        if (!object) continue;
        held.emplace(file.key, std::move(object->data));
        store_->remove(file.key);
        freed += file.size;
      }
      garbage = commit_cutoff();
    } catch (const Error&) {
      put_back();
      throw;
    }
    for (const ObjectInfo& file : garbage.due) held.erase(file.key);
    if (!held.empty()) remove(garbage.due);
    put_back();
    return garbage;
  }

  // Block checksums go first: see index/checksums_file.h.
  void remove(const std::vector<ObjectInfo>& files) const {
    for (const bool checksums : {true, false}) {
      parallel_for(files.size(), store_->local_path({}) ? 1 : kRemoveThreads, [&](std::size_t i) {
        if (is_checksums_name(files[i].key) == checksums) store_->remove(files[i].key);
      });
    }
  }

  const std::shared_ptr<Store> store_;
  const std::vector<ObjectInfo> files_;
  IndexSnapshot snapshot_;
  NeededFiles needed_{*store_};
  const FileNames needed_above_;
  const Time deadline_;
};

}  // namespace

void for_each_index_above(const Location& dataset, const Store& store,
                          const StorageOptions& options, const IndexAbove& take) {
  const std::string url =
      store.local_path({}) ? store.local_path({})->lexically_normal().string() : store.url();
  for (auto folder = dataset.parent(); folder; folder = folder->parent()) {
    std::shared_ptr<Store> above;
    std::optional<Object> text;
    try {
      above = folder->open(options);
      text = above->get(kIndexName, kMaxIndexBytes);
    } catch (const InvalidArgument&) {
      break;  // This URL is above the bucket or container.
    } catch (const AccessDenied& error) {
      warn(cat("an index above the dataset could not be looked for: ", error.what()));
      break;
    }
    // Skip another program's index.json. A damaged MDS index throws, which stops the collection.
    if (!text || text->data.view().find("\"raw_data\"") == Bytes::npos) continue;
    std::string prefix = cat(url.substr(above->url().size()), url.ends_with('/') ? "" : "/");
    prefix.erase(0, prefix.find_first_not_of('/'));
    take(*above, parse_index(text->data, above->url(kIndexName)), prefix);
  }
}

// 1. List the files. A shard written later is not in the list, and so is safe.
// 2. Commit a cut-off: the time of the newest uncommitted shard to be removed. A writer that
//    commits later sees it and refuses to publish older shards. If a writer commits sooner, our
//    commit loses the race and selects the files again.
// 3. Remove the files. If the disk is too full for step 2, some of them go before it.
Garbage remove_garbage(const Location& dataset, const StorageOptions& options,
                       std::chrono::seconds grace, bool dry_run) {
  for (;;) {
    Collection collection(dataset, options, grace);
    try {
      return dry_run ? collection.find() : collection.run();
    } catch (const NotFound&) {
      // Another gc may have removed the list of a view, a group or a tag that was just replaced.
      if (!collection.is_outdated()) throw;
    }
  }
}

}  // namespace mdsio
