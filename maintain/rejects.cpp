#include <algorithm>
#include <map>

#include <mdsio/rejects.h>

#include "base/text.h"
#include "index/gc.h"
#include "index/names.h"
#include "index/report.h"
#include "store/access.h"

namespace mdsio {
namespace {

using Sizes = std::map<std::string, std::uint64_t>;

bool is_own(std::string_view key) { return folder_of(key).empty() && is_rejects_name(key); }

// Takes the rejects files out of the index, and adds those of its own folder to `files`. Returns
// false if it named none.
bool forget_rejects(IndexEdit& edit, Sizes& files) {
  IndexState& state = edit.index.state;
  const std::vector<RejectsFile> named = edit.index.report().rejects;
  bool changed = !named.empty();
  for (const RejectsFile& rejects : named) {
    edit.retire(rejects.file);
    if (is_own(rejects.file)) files.emplace(rejects.file, rejects.bytes);
  }
  state.report.rejects.clear();
  state.part_rejects.reset();
  for (auto& part : state.part_reports) changed |= !std::exchange(part.second.rejects, {}).empty();
  return changed;
}

// 1. List the files.
// 2. Purge the merged parts, so that a merge after step 3 finds nothing to join again.
// 3. Commit an index that names no rejects. An appender that has stored a listed file and not yet
//    committed it loses its race, and stores its rows again.
// 4. Remove the files: those that were named, retired, or left by a crash.
//
// `prefix` is the path of `store` within the dataset that the user named.
void purge(const std::shared_ptr<Store>& store, const std::string& prefix, bool dry_run,
           PurgeResult& result) {
  IndexSnapshot snapshot = load_existing(*store);
  Sizes files;
  std::map<std::string, std::vector<std::string>> of_parts;
  for (const ObjectInfo& file : store->list()) {
    if (!is_rejects_name(file.key)) continue;
    if (is_own(file.key)) {
      files.emplace(file.key, file.size);
      continue;
    }
    std::string part(folder_of(file.key));
    while (!part.empty() && !snapshot.index.state.part_reports.contains(part)) {
      part.resize(folder_of(part).size());
    }
    if (part.empty()) {
      result.remaining.push_back({store->url(file.key), "its folder is not a merged part"});
    } else {
      of_parts[part].push_back(file.key);
    }
  }
  for (const auto& [part, keys] : of_parts) {
    try {
      purge(substore(store, part), cat(prefix, part, '/'), dry_run, result);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      for (const std::string& key : keys) {
        if (store->stat(key)) result.remaining.push_back({store->url(key), error.what()});
      }
    }
  }
  if (!dry_run) {
    store->check_writable(false);
    commit(*store, snapshot, "purge", [&](IndexEdit& edit) {
      if (!edit.existed) throw Conflict(cat(store->url(), ": the index was removed meanwhile"));
      return forget_rejects(edit, files) || !files.empty();
    });
  }
  for (const auto& [key, bytes] : files) {
    if (!dry_run) store->remove(key);
    result.files.push_back(prefix + key);
    result.bytes += bytes;
  }
}

}  // namespace

void read_rejects(const Location& dataset, const ByteSink& sink, const StorageOptions& options) {
  const auto store = dataset.open(options);
  read_rejects_files(*store, load_existing(*store).index.report().rejects, sink);
}

PurgeResult purge_rejects(const Location& dataset, const PurgeOptions& options) {
  const auto store = dataset.open(options.storage);
  PurgeResult result;
  purge(store, "", options.dry_run, result);
  // A merge above has copied these rows into files that also hold those of its other parts.
  const auto report_copies = [&](Store& above, const Index& index, std::string_view prefix) {
    const IndexState& state = index.state;
    const auto has_rows_from_here = [&](const auto& part) {
      return prefix.starts_with(part.first + '/') && part.second.rejected_rows() != 0;
    };
    if (std::ranges::none_of(state.part_reports, has_rows_from_here)) return;
    const auto report = [&](const std::string& file) {
      if (!is_own(file) || !above.stat(file)) return;
      result.remaining.push_back(
          {above.url(file), cat("a merge may have copied the rows there. Run `mds rejects ",
                                shell_word(above.url()), " --purge`")});
    };
    if (state.part_rejects) report(state.part_rejects->file);
    for (const RetiredFile& retired : state.retired) report(retired.file);
  };
  for_each_index_above(dataset, *store, options.storage, report_copies);
  return result;
}

}  // namespace mdsio
