// The one way in which index.json changes.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "index/snapshot.h"

namespace mdsio {

/// The next index, with the next revision, while a change is made to it.
struct IndexEdit {
  Index index;
  bool existed = false;   ///< Whether the dataset had an index.
  std::string commit_id;  ///< The same in every attempt.
  /// Set it when a sample changes its number or goes away. The old index is then retired.
  bool new_lineage = false;

  /// Keeps `file`, which the index no longer names, until it is collected.
  void retire(const std::string& file);
};

/// Edits the edit, and returns false if there is nothing to do. It runs again on a fresh edit
/// after each lost race, so it must check again all that it relies on, and throw to give up.
using Change = std::function<bool(IndexEdit&)>;

/// Applies `change` to the dataset exactly once, and moves `snapshot`, the index as last read, to
/// one that holds the change. Returns false if there was nothing to do.
/// Throws UnknownOutcome if it cannot tell whether the commit was published. After any StoreError
/// a write may still be on its way: delete no file that the change names.
bool commit(Store& store, IndexSnapshot& snapshot, std::string_view operation,
            const Change& change);

/// Throws InvalidArgument if commit() would refuse this index.
void check_index_writable(const Store& store, const Index& index);

/// For a Change that publishes new files: throws Conflict if a collection may have taken one.
/// `gc_revision` is that of an index read before the first of them was written.
void check_not_collected(Store& store, const Index& index, std::uint64_t gc_revision,
                         std::span<const std::string> files);

/// For a Change that adds shards: throws InvalidArgument that shows how `schema` differs from
/// that of the last shard.
void check_columns(const Store& store, const Index& index, const Schema& schema);

}  // namespace mdsio
