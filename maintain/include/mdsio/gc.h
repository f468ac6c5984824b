// Removes the files that a dataset no longer needs. Safe beside running writers.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

struct GcOptions {
  /// The grace period. It counts from when a file was retired, or for an uncommitted shard from
  /// when it was written. Readers and checkpoints of a replaced revision, and writers that have not
  /// committed yet, must finish within it.
  std::chrono::seconds older_than = std::chrono::days(7);
  /// Reports what would be removed, and changes nothing.
  bool dry_run = false;
  StorageOptions storage;
};

struct GcResult {
  std::vector<std::string> files;  ///< Removed, or to be removed in a dry run.
  std::uint64_t bytes = 0;
  std::uint64_t waiting_files = 0;  ///< Not needed, but still within the grace period.
  std::uint64_t waiting_bytes = 0;
};

/// Removes the files that have mdsio's name patterns and that no index in this folder or above
/// refers to. Skips subfolders that have their own index. After an error, run it again.
GcResult collect_garbage(const Location& dataset, const GcOptions& options = {});

}  // namespace mdsio
