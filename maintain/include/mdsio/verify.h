// Checks a dataset against its index. Only reads, so it is safe beside anything.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace mdsio {

struct VerifyOptions {
  /// Only checks that each shard exists and has the right size. Downloads nothing.
  bool quick = false;
  /// Called with the samples done and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

struct BadShard {
  std::uint64_t shard = 0;  ///< Its place in the index, or in that of its group or tag.
  std::string file;
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 0;
  std::string problem;  ///< The first one found, with the file's path or URL.
};

struct VerifyResult {
  std::uint64_t revision = 0;
  std::uint64_t shards = 0;
  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;
  std::uint64_t pieces = 0;
  std::uint64_t unhashed_shards = 0;  ///< Shards without a hash in the index.
  std::vector<BadShard> bad;
  /// Uncompressed shards that need block checksums and have none. See <mdsio/checksum.h>.
  std::uint64_t shards_without_checksums = 0;
};

/// Checks the sizes, hashes, pieces, block checksums and samples of all shards, those of added
/// columns and tags too, and the views. Missing or damaged files are listed in the result. Throws
/// if the index is damaged or the store fails.
VerifyResult verify(const Location& dataset, const VerifyOptions& options = {});

}  // namespace mdsio
