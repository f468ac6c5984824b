// Keeps revisions under names, and goes back to them. Safe beside running writers, readers and gc.
// After an error but UnknownOutcome, the dataset is unchanged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/index.h>

namespace mdsio {

/// Says which revision is meant: by its number, by a tag, or with neither the newest.
struct RevisionOptions {
  std::optional<std::uint64_t> revision;
  std::string tag;
  StorageOptions storage;
};

/// Keeps a revision readable, with its views and added columns, through every later commit and gc.
/// A name cannot be just digits. Throws AlreadyExists if it is the tag of another revision.
TaggedRevision add_tag(const Location& dataset, const std::string& name,
                       const RevisionOptions& options = {});

/// Leaves what only this tag held for gc.
void remove_tag(const Location& dataset, const std::string& name,
                const StorageOptions& storage = {});

struct RevertResult {
  std::uint64_t restored = 0;  ///< The revision that was gone back to.
  std::uint64_t revision = 0;  ///< The new one. The same, if that was the newest.
  std::uint64_t samples_before = 0, samples = 0;
  /// Those that the restored revision does not have.
  std::vector<std::string> removed_views, removed_columns;
};

/// Commits the samples, views, added columns, jobs and records of inputs of an earlier revision
/// again, so that what came after it can be delivered anew. This begins a lineage. Tags stay.
/// Throws NotFound if gc has removed a file of that revision.
RevertResult revert(const Location& dataset, const RevisionOptions& to, bool dry_run = false);

}  // namespace mdsio
