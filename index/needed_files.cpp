#include "index/needed_files.h"

#include "base/text.h"
#include "index/column_groups.h"
#include "index/names.h"
#include "index/report.h"
#include "index/revisions.h"
#include "index/view_files.h"

namespace mdsio {
namespace {

FileNames file_names(std::span<const ShardEntry> shards) {
  const std::vector<std::string> files = files_of(shards);
  return {files.begin(), files.end()};
}

}  // namespace

FileNames NeededFiles::named_by(const std::string& file, const std::function<FileNames()>& read) {
  if (const auto known = known_.find(file); known != known_.end()) return known->second;
  FileNames files;
  try {
    files = read();
  } catch (const NotFound&) {
    if (!is_lenient_) throw;
  } catch (const CorruptData&) {
    if (!is_lenient_) throw;
  }
  files.insert(file);
  return known_[file] = std::move(files);
}

FileNames NeededFiles::of(const StoredView& view) {
  return named_by(view.file, [&] {
    const std::vector<std::string> files = bitmap_files(store_, view);
    return FileNames(files.begin(), files.end());
  });
}

FileNames NeededFiles::of(const ColumnGroup& group) {
  return named_by(group.file, [&] { return file_names(load_group(store_, group)); });
}

FileNames NeededFiles::of(const TaggedRevision& tag) {
  return named_by(tag.file, [&] { return of_revision(load_tagged(store_, tag)); });
}

FileNames NeededFiles::of_revision(const Index& index) {
  FileNames files = file_names(index.shards);
  for (const InputList& list : index.state.input_lists) files.insert(list.file);
  for (const auto& [name, view] : index.state.views) files.merge(of(view));
  for (const ColumnGroup& group : index.state.groups) files.merge(of(group));
  return files;
}

FileNames NeededFiles::with_tags(const Index& index) {
  FileNames files = of_revision(index);
  for (std::string& file : side_files(index.state)) files.insert(std::move(file));
  for (const auto& [name, tag] : index.state.tags) files.merge(of(tag));
  return files;
}

void retire_unneeded(IndexEdit& edit, const FileNames& before, const FileNames& after) {
  for (const std::string& file : before) {
    if (!after.contains(file)) edit.retire(file);
  }
}

void clear_views_and_groups(Store& store, IndexEdit& edit) {
  NeededFiles needed(store, /*is_lenient=*/true);
  IndexState& state = edit.index.state;
  for (const auto& [name, view] : std::exchange(state.views, {})) {
    retire_unneeded(edit, needed.of(view));
  }
  for (const ColumnGroup& group : std::exchange(state.groups, {})) {
    retire_unneeded(edit, needed.of(group));
  }
}

void refuse_views_and_groups(const Store& store, const Index& index, std::string_view change) {
  if (index.state.views.empty() && index.state.groups.empty()) return;
  throw InvalidArgument(
      cat(store.url(), ": this ", change, " would renumber samples that have views or added ",
          "columns. Remove those first, with `mds view --remove` and `mds add-columns --remove`"));
}

}  // namespace mdsio
