// Shows and removes the rows that ingestion set aside.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/store.h>

namespace mdsio {

/// Gives `sink` the rejected rows as they are stored: JSON Lines, in chunks of any size.
void read_rejects(const Location& dataset, const ByteSink& sink,
                  const StorageOptions& options = {});

struct PurgeOptions {
  /// Reports what would be removed, and changes nothing.
  bool dry_run = false;
  StorageOptions storage;
};

struct PurgeResult {
  /// A file of rejected rows that was left.
  struct Remaining {
    std::string url;
    std::string reason;
  };

  std::vector<std::string> files;  ///< Removed. Relative to the dataset.
  std::uint64_t bytes = 0;
  std::vector<Remaining> remaining;
};

/// Removes every file of rejected rows from the dataset and its merged parts, at once and for good.
/// The counts stay, and the rows still count as taken. Safe beside running appenders. After an
/// error, call it again.
PurgeResult purge_rejects(const Location& dataset, const PurgeOptions& options = {});

}  // namespace mdsio
