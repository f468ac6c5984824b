// Makes one dataset of the datasets below a folder, without moving their shards.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mdsio/index.h>
#include <mdsio/store.h>

namespace mdsio {

struct MergeOptions {
  /// The parts, in order: folders or their index.json. By default all datasets below the root, in
  /// natural order.
  std::vector<std::string> parts;
  /// Copies a part that is outside the root to a folder below it.
  bool copy = false;
  /// Skips folders that have shards but no index, instead of failing.
  bool skip_incomplete = false;
  /// Reports what would be merged, and changes nothing.
  bool dry_run = false;
  /// A local folder that gets a copy of the merged index.
  std::string keep_local;
  StorageOptions storage;
  /// Accepts parts with different columns. Readers then see null where a part lacks one.
  bool evolve = false;
};

/// Folders are relative to the root.
struct MergeResult {
  std::vector<std::string> parts;
  std::vector<std::string> added;
  std::vector<std::string> replaced;  ///< Parts that changed since the last merge.
  std::vector<std::string> removed;   ///< Folders whose shards are gone.
  std::vector<std::string> skipped;   ///< Folders that have shards but no index.
  bool changed = false;
  std::uint64_t shards = 0;  ///< In the merged dataset.
  std::uint64_t samples = 0;
  std::uint64_t revision = 0;
  Report report;  ///< Of the merged dataset. A dry run does not join the rejects.
};

/// Writes root/index.json in one commit. A later merge adds new parts at the end, replaces the
/// entries of parts that changed, and keeps what was appended to the root itself.
/// After an error the index is unchanged.
MergeResult merge_index(const Location& root, const MergeOptions& options = {});

}  // namespace mdsio
