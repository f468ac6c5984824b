// The garbage collector behind <mdsio/gc.h>. A writer also runs it after an overwrite.
#pragma once

#include <mdsio/store.h>

namespace mdsio {

/// The files that a dataset no longer needs.
struct Garbage {
  std::vector<ObjectInfo> due;      ///< Past the grace period.
  std::vector<ObjectInfo> waiting;  ///< Still within it.
};

/// Finds the garbage and, unless `dry_run`, removes the files that are due.
Garbage remove_garbage(const Location& dataset, const StorageOptions& options,
                       std::chrono::seconds grace = {}, bool dry_run = false);

}  // namespace mdsio
