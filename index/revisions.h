// Finds the index of an earlier state: the current one, a retired one or a tag's.
#pragma once

#include <functional>
#include <optional>

#include "index/snapshot.h"

namespace mdsio {

/// A revision as a user names it. With neither a number nor a tag it is the newest.
struct RevisionName {
  std::optional<std::uint64_t> number;
  std::string tag;

  bool empty() const { return !number && tag.empty(); }
  /// `revision 7`, or `the tag "paper"`.
  std::string describe() const;
};

/// An index as it was at one revision. Its last shard may have grown since, and the files of its
/// views and groups may cover more than they then did.
struct PastIndex {
  Index index;
  std::uint64_t samples = 0;

  DatasetVersion version() const { return {index.state.lineage, samples}; }
};

/// Throws InvalidArgument if `current` does not know the name. Nothing if gc has removed the
/// revision's index.
std::optional<PastIndex> find_revision(Store& store, Index current, const RevisionName& name);
/// The same, but throws NotFound for a revision that was collected.
PastIndex load_revision(Store& store, Index current, const RevisionName& name);
/// Reads no file. Throws InvalidArgument.
DatasetVersion version_of(const Store& store, const Index& current, const RevisionName& name);

/// The first index that has the samples of `version` and that `fits`, starting with `current`.
/// An earlier one is cut after the last shard with such a sample.
std::optional<Index> find_version(Store& store, Index current, const DatasetVersion& version,
                                  const std::function<bool(const Index&)>& fits = nullptr);

/// Nothing if the file is gone. Throws CorruptData.
std::optional<Index> load_saved_index(Store& store, const std::string& file);
/// Throws NotFound and CorruptData.
Index load_tagged(Store& store, const TaggedRevision& tag);

/// Whether each sample of `lineage` still has its number: only compactions have come since.
bool keeps_numbers(const Index& index, const std::string& lineage);

/// Runs `work` on the current index. A file that an index names can be collected just after a newer
/// index has replaced it, so after NotFound `work` runs again if there is one.
void with_current_index(Store& store, const std::function<void(IndexSnapshot)>& work);

}  // namespace mdsio
