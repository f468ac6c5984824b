// Reading the index as it is now, and as it was.
#pragma once

#include <optional>

#include <mdsio/index.h>

namespace mdsio {

/// What one read of index.json gave.
struct IndexSnapshot {
  Index index;
  std::optional<Version> version;  ///< Nothing where there is no index.json.

  bool exists() const { return version.has_value(); }
};

/// An index without our key is given its lineage here. Throws CorruptData and StoreError.
IndexSnapshot load_snapshot(Store& store);
/// The same, but a missing index is a NotFound.
IndexSnapshot load_existing(Store& store);

/// A lineage that no dataset has had.
std::string new_lineage();

/// One state of a dataset, in a form that outlasts the log and holds in any copy of the data.
struct DatasetVersion {
  std::string lineage;
  std::uint64_t samples = 0;
  bool operator==(const DatasetVersion&) const = default;
};

/// Throws InvalidArgument if the log of `index` does not have the revision.
DatasetVersion version_of_revision(const Store& store, const Index& index, std::uint64_t revision);

/// The shards that hold the samples of `pin`: from `current`, or from the retired index of that
/// lineage. The last one may have grown since and hold more than the pin counts.
/// Nothing if the dataset does not have that lineage, or so many samples in it.
std::optional<std::vector<ShardEntry>> shards_at(Store& store, const Index& current,
                                                 const DatasetVersion& pin);

}  // namespace mdsio
