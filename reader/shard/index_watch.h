// Notices a dataset that was removed and written anew while it is being read.
//
// A new shard can have the name and the size of an old one, and nothing in a part of it says which
// index it belongs to. So bytes that the index's hash does not cover are used only once the index
// is known to have stood after they were read. Thread-safe.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "reader/shard/stream_shards.h"

namespace mdsio {

class IndexWatch {
 public:
  /// What is known of one read of a shard's file.
  struct Sighting {
    std::chrono::steady_clock::time_point at = std::chrono::steady_clock::now();  ///< After it.
    Time modified;  ///< The file's time, where the store tells it.
  };

  /// `stream` must outlive this.
  explicit IndexWatch(const StreamShards& stream)
      : stream_(stream), known_(stream.index_file), trusted_before_(known_.modified) {}

  /// Throws Conflict unless the file was that of the stream's `shard`. May ask the store.
  void confirm(std::uint32_t shard, Sighting seen);

 private:
  void look_at_index();

  const StreamShards& stream_;
  std::mutex mutex_;  // Held during requests, so that one answers for all who wait.
  ObjectInfo known_;  // The index as it was last read.
  std::chrono::steady_clock::time_point looked_at_;
  // Once the index is of another lineage: which of our shards it still lists.
  std::optional<std::vector<bool>> is_listed_;
  // A bucket stamps a file when it is written, so an older one was there when the index stood.
  Time trusted_before_;
  std::chrono::steady_clock::time_point newest_seen_at_ = std::chrono::steady_clock::now();
};

}  // namespace mdsio
