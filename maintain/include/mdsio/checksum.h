// Adds block checksums to uncompressed shards that lack them, so that a reader can check a part of
// such a shard. Changes neither shards nor the index, and is safe beside readers, writers and gc.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <mdsio/store.h>
#include <mdsio/verify.h>

namespace mdsio {

struct ChecksumOptions {
  /// Called with the samples done and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

struct ChecksumResult {
  std::uint64_t revision = 0;
  std::uint64_t shards = 0;  ///< In the dataset, compressed or not.
  std::uint64_t added = 0;   ///< Shards that got checksums, or whose file was replaced.
  std::vector<BadShard> bad;
};

/// Reads each uncompressed shard that has no valid file of checksums, checks it as verify() does,
/// and creates the file. A missing or damaged shard gets none, and is listed in the result.
/// Throws if the index is damaged or the store fails; a rerun does only what is left.
ChecksumResult add_checksums(const Location& dataset, const ChecksumOptions& options = {});

}  // namespace mdsio
