// Builds the index of a folder from its shards, as after a crash of Mosaic's writer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

struct ReindexOptions {
  /// Continues past a missing or damaged shard in the middle. Damaged shards at the end, which is
  /// what a crash leaves, are always left out.
  bool skip_bad = false;
  /// Reports what would be indexed, and changes nothing.
  bool dry_run = false;
  StorageOptions storage;
  /// Accepts shards with different columns, as a writer with `evolve` leaves them.
  bool evolve = false;
};

struct ReindexResult {
  std::uint64_t shards = 0;
  std::uint64_t samples = 0;
  std::vector<std::string> left_out;  ///< For each such shard, its name and what is wrong.
};

/// Reads every shard, and writes index.json if it is missing or damaged. Throws AlreadyExists if it
/// is valid. No writer may be running: its shards look the same as those of a crashed one.
ReindexResult reindex(const Location& folder, const ReindexOptions& options = {});

}  // namespace mdsio
