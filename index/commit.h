// Commits. Every change to a dataset's index.json goes through commit().
#pragma once

#include <functional>
#include <span>
#include <string>

#include "index/snapshot.h"

namespace mdsio {

/// The next revision of the index, while it is being edited.
struct IndexEdit {
  Index index;
  bool existed = false;   ///< Whether the dataset had an index.
  std::string commit_id;  ///< The same in every attempt.
  /// Set this when a sample is renumbered or removed. The old index is then retired.
  bool new_lineage = false;
  /// Set this when a view or a group is removed, to retire the old index within its lineage.
  bool retires_index = false;
  std::vector<std::string> inputs;  ///< The names of those that it takes rows from, for the log.

  /// Records that the index no longer names `file`, so that gc removes it after the grace period.
  void retire(const std::string& file, std::uint64_t tail_bytes = 0);
};

/// Modifies the edit, and returns false if there is nothing to do. After each lost race it runs
/// again on a fresh edit, so it must recheck its preconditions, and throw to give up.
using Change = std::function<bool(IndexEdit&)>;

/// Applies `change` to the dataset exactly once. `snapshot` is the index as last read, and is
/// updated to one that includes the change. Returns false if there was nothing to do.
/// Throws UnknownOutcome if it cannot tell whether the commit was published. After an exception of
/// any type a write may still be in flight. So only `on_refused` may delete the files that the
/// change names: it is called, before the exception is thrown, if the change is refused for
/// certain.
bool commit(Store& store, IndexSnapshot& snapshot, std::string_view operation, const Change& change,
            const std::function<void()>& on_refused = {});

/// Throws InvalidArgument if commit() would refuse this index.
void check_index_writable(const Store& store, const Index& index);

/// For a Change that publishes new files: throws Conflict if gc may have removed one of them.
/// `gc_revision` must come from an index read before the first of them was written.
void check_not_collected(Store& store, const Index& index, std::uint64_t gc_revision,
                         std::span<const std::string> files);

/// For a Change that adds shards: throws InvalidArgument that shows how `schema` differs from
/// that of the last shard.
void check_columns(const Store& store, const Index& index, const Schema& schema);

}  // namespace mdsio
