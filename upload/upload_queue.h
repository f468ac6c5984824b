// The bounded queue that takes finished shards to a store. Uploads run in parallel and are handed
// back in order. The first fault sticks. Thread-safe.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "base/executor.h"

namespace mdsio {

/// Writes `key` create-only, and sends it again up to `retry` times after a fault.
/// False if the key is taken. Where `unique` says that no one else can have chosen the key, one
/// that is taken is an earlier try of ours.
bool put_with_retries(Store& store, const std::string& key, const Payload& data, unsigned retry,
                      bool unique);

class UploadQueue {
 public:
  /// Finishes a shard, stores it, and describes it.
  using Upload = std::function<ShardEntry()>;

  /// At most `capacity` uploads are held at once. `on_stored` is called one at a time.
  UploadQueue(std::size_t capacity, std::function<void(const ShardEntry&)> on_stored);

  /// Waits for room, so that a slow store slows the writer.
  void push(Upload upload);
  /// Takes the stored shards that are next in order; with `wait`, all that were pushed.
  std::vector<ShardEntry> take(bool wait);
  /// Interrupts the uploads, and takes every shard that was stored, whatever failed.
  std::vector<ShardEntry> cancel();

 private:
  void run(std::optional<ShardEntry>& slot, Upload upload);

  std::size_t capacity_;
  std::function<void(const ShardEntry&)> on_stored_;
  std::mutex report_mutex_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::optional<ShardEntry>> slots_;
  std::size_t running_ = 0;
  std::exception_ptr failure_;
  std::optional<TaskGroup> pool_;
};

}  // namespace mdsio
