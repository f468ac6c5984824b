// Removes the files that a dataset no longer needs. Safe beside running writers.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

struct GcOptions {
  /// The grace period: since a file was retired, or since a shard that was never committed was
  /// written. Readers and checkpoints of a replaced revision, and writers that have not committed
  /// yet, must finish within it.
  std::chrono::seconds older_than = std::chrono::days(7);
  /// Only reports.
  bool dry_run = false;
  StorageOptions storage;
};

struct GcResult {
  std::vector<std::string> files;  ///< Removed, or to be removed in a dry run.
  std::uint64_t bytes = 0;
  std::uint64_t waiting_files = 0;  ///< Not needed, but still within the grace period.
  std::uint64_t waiting_bytes = 0;
};

/// Removes only files with our names that neither the index nor one in a folder above names, and
/// stays out of subfolders that have their own index. After a fault, run it again.
GcResult collect_garbage(const Location& dataset, const GcOptions& options = {});

}  // namespace mdsio
