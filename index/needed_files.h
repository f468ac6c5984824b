// Lists the files that an index needs. Some are named only by other files: by the lists of its
// views and groups, and by the indexes of its tags. Not thread-safe.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "index/commit.h"

namespace mdsio {

using FileNames = std::unordered_set<std::string>;

/// Reads each such file once. Throws NotFound or CorruptData if it cannot, unless `is_lenient`:
/// what that file names is then left out.
class NeededFiles {
 public:
  explicit NeededFiles(Store& store, bool is_lenient = false)
      : store_(store), is_lenient_(is_lenient) {}

  /// The stored shards, views, groups and lists of inputs: all that a revert to it needs.
  FileNames of_revision(const Index& index);
  /// With the rejects and all that the tags hold. A tag holds no rejects, so that a purge is final.
  FileNames with_tags(const Index& index);

  FileNames of(const StoredView& view);
  FileNames of(const ColumnGroup& group);
  FileNames of(const TaggedRevision& tag);

 private:
  FileNames named_by(const std::string& file, const std::function<FileNames()>& read);

  Store& store_;
  bool is_lenient_;
  std::unordered_map<std::string, FileNames> known_;
};

/// Retires those of `before` that are not in `after`.
void retire_unneeded(IndexEdit& edit, const FileNames& before, const FileNames& after = {});

/// Takes all views and groups out of the index, and retires their files.
void clear_views_and_groups(Store& store, IndexEdit& edit);

/// For a change that renumbers samples and cannot take views and groups along: throws
/// InvalidArgument if the index has any.
void refuse_views_and_groups(const Store& store, const Index& index, std::string_view change);

}  // namespace mdsio
