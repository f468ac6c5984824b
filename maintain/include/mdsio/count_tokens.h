// Stores how many tokens and rows each shard has, so that a packed stream opens without reading
// shards. Changes neither shards nor the index, and is safe beside readers, writers and gc.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <mdsio/pack.h>
#include <mdsio/store.h>

namespace mdsio {

struct CountOptions {
  /// Counts for a stream that reads this view.
  std::string view{};
  /// Also counts the shards that have been counted.
  bool replace = false;
  /// Called with the samples done and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress{};
  StorageOptions storage{};
};

struct CountResult {
  /// The shards that hold tokens, and those that were counted now.
  std::uint64_t shards = 0, counted = 0;
  std::uint64_t documents = 0;
  std::uint64_t tokens = 0;  ///< In the rows, with separators and without padding.
  std::uint64_t rows = 0;
};

/// Counts the shards that lack what `pack` needs. The counts for concat hold for any length and
/// separator. A rerun, after a failure or an append, does only what is left.
CountResult count_tokens(const Location& dataset, const Pack& pack,
                         const CountOptions& options = {});

}  // namespace mdsio
