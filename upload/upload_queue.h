// The bounded queue that takes finished shards to a store. Uploads run in parallel, and their
// results are taken in order. After an upload fails, push() and take() throw its error.
// One thread may push while another takes.
#pragma once

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "base/ordered_queue.h"

namespace mdsio {

/// Runs `work`, and again up to `retry` times after a StoreError other than AccessDenied.
void with_retries(unsigned retry, const std::function<void()>& work);

/// Creates `key`, trying again up to `retry` times after a StoreError. Returns false if the key
/// exists. `unique` means that no one else can have chosen the key, so an existing object of the
/// right size is an earlier attempt of ours, and counts as success.
bool put_with_retries(Store& store, const std::string& key, const Payload& data, unsigned retry,
                      bool unique);

class UploadQueue {
 public:
  /// At most `capacity` uploads are held at once.
  /// `place` is for warnings.
  UploadQueue(std::size_t capacity, std::string place)
      : capacity_(capacity), place_(std::move(place)), queue_(capacity) {}

  /// `upload` stores a shard and returns its entry. Waits for room, so that a slow store slows the
  /// writer.
  void push(std::function<ShardEntry()> upload);
  /// Waits until take() has a shard. After an error, only an interruption ends the wait.
  void wait_for_stored() const;
  /// Takes the stored shards that are next in order; with `wait`, all that were pushed.
  std::vector<ShardEntry> take(bool wait);
  /// Interrupts the uploads, and takes every shard that was stored, even if others failed.
  std::vector<ShardEntry> cancel() { return queue_.cancel(); }

 private:
  /// Waits until fewer than `limit` uploads are unfinished. Throws the error of any that has
  /// failed.
  QueueStatus wait_for_fewer_than(std::size_t limit) const;

  std::size_t capacity_;
  std::string place_;
  OrderedQueue<ShardEntry> queue_;
};

}  // namespace mdsio
