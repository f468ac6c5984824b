// The garbage collector behind <mdsio/gc.h>. A writer also runs it after an overwrite.
#pragma once

#include <functional>

#include <mdsio/index.h>
#include <mdsio/store.h>

namespace mdsio {

/// The files that a dataset no longer needs.
struct Garbage {
  std::vector<ObjectInfo> due;      ///< Past the grace period.
  std::vector<ObjectInfo> waiting;  ///< Still within it.
};

/// Takes a folder above a dataset, its index, and the dataset's path from there with a final "/".
using IndexAbove = std::function<void(Store&, const Index&, std::string_view prefix)>;
/// Calls `take` for each folder above `dataset` that has an index. `store` is the dataset's.
void for_each_index_above(const Location& dataset, const Store& store,
                          const StorageOptions& options, const IndexAbove& take);

/// Finds the garbage and, unless `dry_run`, removes the files that are due.
Garbage remove_garbage(const Location& dataset, const StorageOptions& options,
                       std::chrono::seconds grace = {}, bool dry_run = false);

}  // namespace mdsio
