// Reads a tar as WebDataset does: neighbouring members whose names agree up to the first dot are
// one sample, and the rest of each name is a column.
#pragma once

#include "ingest/row_group.h"

namespace mdsio::records {

struct ArchiveReading {
  std::string name;  ///< For messages.
  std::string path;  ///< Of a local file, which may be compressed.
  /// Leaves images and other binary members empty, for a reader that needs only their types.
  bool skips_files = false;
  /// Gets the number of the file's bytes that have been read.
  std::function<void(std::uint64_t)> on_progress;
};

/// Passes on rows of fields. Returns a warning if members were passed over, else an empty string.
/// Throws CorruptData, and InvalidArgument for a tar of another kind.
std::string read_archive(const ArchiveReading& reading, const RowGroupSink& sink);

}  // namespace mdsio::records
