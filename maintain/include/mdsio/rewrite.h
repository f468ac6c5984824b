// Compacting a dataset and deleting samples from it. Each writes new shards, swaps them in with one
// commit that begins a new lineage, and leaves the old files for gc, so it is safe beside running
// appenders and readers. A fault before the commit leaves the dataset as it was.
//
// Both throw Conflict if another lineage began first, and InvalidArgument rather than rewrite a
// shard that belongs to a part of a merge.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

/// Settings that are left out come from the last shard, and are no reason to rewrite one.
struct CompactOptions {
  /// Rewrites each shard that has another codec or level, or lacks this codec's pieces.
  std::optional<std::string> compression;
  /// Rewrites each shard that has other hashes.
  std::optional<std::vector<std::string>> hashes;
  /// Shards are joined up to this size, and larger ones are split.
  std::optional<std::uint64_t> size_limit;
  /// Only reports what would be read.
  bool dry_run = false;
  /// Told how many of how many samples are done, one call at a time.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

/// The samples from `begin` up to `end`, which is not among them.
struct SampleRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct DeleteOptions {
  /// Only reports what would be read and deleted.
  bool dry_run = false;
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

struct RewriteResult {
  std::uint64_t old_shards = 0;  ///< Replaced; 0 if there was nothing to do.
  std::uint64_t old_bytes = 0;
  std::uint64_t new_shards = 0;
  std::uint64_t new_bytes = 0;
  std::uint64_t deleted = 0;
  std::uint64_t samples = 0;  ///< In the dataset afterwards.
  std::uint64_t revision = 0;
};

/// Joins neighbouring shards that fit into one. Every sample keeps its number.
RewriteResult compact(const Location& dataset, const CompactOptions& options = {});

/// Deletes the samples that had these numbers in `revision`; later samples move up. The ranges may
/// overlap and come in any order. Throws OutOfRange for a number that the revision did not have.
RewriteResult delete_samples(const Location& dataset, std::vector<SampleRange> samples,
                             std::uint64_t revision, const DeleteOptions& options = {});

}  // namespace mdsio
