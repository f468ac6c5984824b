// Reads the current index.
#pragma once

#include <optional>

#include <mdsio/index.h>

namespace mdsio {

/// The result of one read of index.json.
struct IndexSnapshot {
  Index index;
  std::optional<Version> version;  ///< Nothing where there is no index.json.
  ObjectInfo file;                 ///< Its tag and time, as it was read.
  std::size_t measured = 0;        ///< The shards that measure_raw_sizes() had to look at.

  bool exists() const { return version.has_value(); }
};

/// Fills in a lineage and uncompressed sizes that the index lacks. Throws CorruptData and
/// StoreError.
IndexSnapshot load_snapshot(Store& store);
/// Like load_snapshot(), but throws NotFound if there is no index.
IndexSnapshot load_existing(Store& store);

/// A lineage that no dataset has had.
std::string new_lineage();

/// Identifies one state of a dataset. Unlike a revision, it outlasts the log and is valid in
/// copies.
struct DatasetVersion {
  std::string lineage;
  std::uint64_t samples = 0;
  bool operator==(const DatasetVersion&) const = default;
};

}  // namespace mdsio
