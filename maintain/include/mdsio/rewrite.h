// Compacts a dataset and deletes samples from it. Both write new shards, swap them in with one
// commit that begins a new lineage, and leave the old files for gc. So they are safe beside running
// appenders and readers. An error before the commit leaves the dataset unchanged.
//
// Views and added columns are taken along in that commit. Tags keep what they had.
//
// Both throw Conflict if another lineage began first, and InvalidArgument if they would have to
// rewrite a shard that belongs to a merged part.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

/// An unset option defaults to the last shard's setting, and causes no shard to be rewritten.
struct CompactOptions {
  /// Rewrites each shard that has another codec or level, or lacks this codec's pieces.
  std::optional<std::string> compression;
  /// Rewrites each shard that has other hashes.
  std::optional<std::vector<std::string>> hashes;
  /// Shards are joined up to this size, and larger ones are split.
  std::optional<std::uint64_t> size_limit;
  /// Reports what would be read, and changes nothing.
  bool dry_run = false;
  /// Called with the samples done and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
  /// Rewrites each shard that has another; see WriterOptions.
  std::optional<std::uint64_t> piece_size{};
};

/// The half-open range of samples [begin, end).
struct SampleRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct DeleteOptions {
  /// Reports what would be read and deleted, and changes nothing.
  bool dry_run = false;
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

/// Which samples to delete: a list, or those that `where`, `duplicates` or both describe.
struct DeleteSelection {
  /// Their numbers in `revision` or `tag`, one of which is then needed.
  std::optional<std::vector<SampleRange>> samples;
  /// An SQL expression that is true for them. See docs/selecting.md.
  std::optional<std::string> where;
  /// A column or an expression. Of the samples that share a value, all but the first are deleted.
  std::optional<std::string> duplicates;
  /// Later samples are left alone.
  std::optional<std::uint64_t> revision;
  std::string tag;
};

/// A tag that still has samples which a delete was meant to erase.
struct HoldingTag {
  std::string name;
  std::optional<std::uint64_t> samples;  ///< Nothing if that cannot be told, so it may have none.
};

struct RewriteResult {
  std::uint64_t old_shards = 0;  ///< Replaced; 0 if there was nothing to do.
  std::uint64_t old_bytes = 0;
  std::uint64_t new_shards = 0;
  std::uint64_t new_bytes = 0;
  std::uint64_t deleted = 0;
  std::uint64_t samples = 0;  ///< In the dataset afterwards.
  std::uint64_t revision = 0;
  std::vector<HoldingTag> holding_tags{};  ///< Each also gets a warning. Not for duplicates.
};

/// Joins neighbouring shards that fit into one. Every sample keeps its number.
RewriteResult compact(const Location& dataset, const CompactOptions& options = {});

/// Deletes the samples that had these numbers in `revision`; later samples move up. The ranges may
/// overlap and come in any order. Throws OutOfRange for a number that the revision did not have.
RewriteResult delete_samples(const Location& dataset, std::vector<SampleRange> samples,
                             std::uint64_t revision, const DeleteOptions& options = {});

/// The same for any selection. Throws InvalidArgument if it needs an added column that lags, since
/// samples would then be missed.
RewriteResult delete_selected(const Location& dataset, const DeleteSelection& selection,
                              const DeleteOptions& options = {});

}  // namespace mdsio
