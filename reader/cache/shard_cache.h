// The shards that this process has open. Each stays open while somebody holds a lease on it, and
// some stay for a while after. Thread-safe, but of no use in the child of a fork.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "reader/cache/shard_opener.h"

namespace mdsio {

class Shelf {
  struct Slot;

 public:
  using Lease = std::shared_ptr<Slot>;

  explicit Shelf(std::shared_ptr<const ShardTable> table)
      : table_(table), opener_(std::move(table)) {}

  const ShardTable& table() const { return *table_; }
  Tally& tally() const { return *opener_.tally(); }
  const std::shared_ptr<BufferPool>& buffers() const { return opener_.buffers(); }

  /// Opens nothing.
  Lease lease(std::uint32_t shard);
  /// The shard's image if it is open and complete; else null.
  std::shared_ptr<Image> find_complete(const Lease& lease, const Purpose& purpose);

  /// Opens the shard if need be, and runs `work` on it: again if the cache let it down, or if the
  /// file was gone and has a successor. False if there was no room for a prefetch.
  bool use(const Lease& lease, Purpose purpose, const std::function<void(const Opened&)>& work);

 private:
  struct Idle {
    Lease lease;
    std::shared_ptr<Image> image;
  };
  struct Slot {
    std::uint32_t shard = 0;
    std::shared_ptr<Image> image;
    std::weak_ptr<Image> excess;
    bool is_opening = false;
    std::optional<std::list<Idle>::iterator> idle;
  };

  Opened open(const Lease& lease, const Purpose& purpose);
  void forget(const Lease& lease, const std::shared_ptr<Image>& image);
  void free_idle();
  // These need the lock. They move what is let go to `dropped`, to be freed without it.
  void keep_idle(const Lease& lease, const std::shared_ptr<Image>& image, std::list<Idle>& dropped);
  void drop_idle(Slot& slot, std::list<Idle>& dropped);
  std::uint64_t& idle_bytes(const Image& image) {
    return idle_bytes_[static_cast<std::size_t>(image.home())];
  }

  std::shared_ptr<const ShardTable> table_;
  Opener opener_;

  std::mutex mutex_;
  std::condition_variable opened_;
  std::unordered_map<std::uint32_t, std::weak_ptr<Slot>> slots_;
  std::size_t sweep_at_ = 0;
  std::list<Idle> idle_;  // The most recently used last.
  std::uint64_t idle_bytes_[3] = {};
};

}  // namespace mdsio
