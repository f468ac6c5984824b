// The requests, threads and claims of one reader: an iteration, or one call of random access.
//
// Nothing here waits. A reader asks for what it needs with open_shard() and load_pieces(), which
// start whatever is missing, and asks again when the ShardCache signals. Downloads run on the event
// loop; checking, decompressing and storing run as jobs. The destructor cancels all of it, and
// another reader that needs the same starts it anew. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "base/executor.h"
#include "reader/cache/claims.h"
#include "reader/cache/placement.h"
#include "store/async_read.h"

namespace mdsio {

enum class Urgency { kNow, kAhead };

class Fetcher {
 public:
  /// With one thread, urgent local work is done by the thread that asks for it.
  Fetcher(std::shared_ptr<ShardCache> cache, Placement placement, std::size_t threads);
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher();

  ShardCache& cache() const { return *cache_; }
  const Placement& placement() const { return placement_; }

  /// The right to open a shard or to load a piece. It is released with the last pointer to it.
  class Work {
   public:
    Work(Fetcher& fetcher, std::shared_ptr<WorkState> state)
        : fetcher_(fetcher), state_(std::move(state)) {}
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work();

    /// Takes the same right among processes, for `bytes` of work. If another has it, this sets the
    /// time to try again.
    bool claim(const CacheKey& key, std::uint64_t bytes);
    /// Says that it is under way: it then counts towards the limits, and its end is signalled.
    void begin(std::uint64_t download_bytes);

   private:
    Fetcher& fetcher_;
    std::shared_ptr<WorkState> state_;
    std::optional<CacheKey> claimed_;
    bool has_begun_ = false;
    std::uint64_t download_bytes_ = 0;
  };
  /// Null if somebody is at it, or it is too soon to try again. Needs ShardCache::lock(), which
  /// must be released before the result is.
  std::shared_ptr<Work> try_work(std::shared_ptr<WorkState> state);

  /// Whether more may be started. What is needed now may pass the limits of what is ahead.
  bool can_download(Urgency urgency) const;
  bool can_run(Urgency urgency) const;
  std::uint64_t bytes_downloaded() const { return downloaded_; }
  /// Whether a request is under way to a store that is not a folder.
  bool waits_for_service() const { return service_requests_ > 0; }

  /// Runs `job` for a shard, which was `open` as that, or not yet. If the job throws, the shard is
  /// opened in another way if there is one; else the error goes to those who wait for the shard.
  void run(Urgency urgency, const ShardHandle& handle, std::shared_ptr<OpenShard> open,
           std::function<void()> job, bool may_run_here = false);

  /// start_read() and start_stat(), counted in the stats.
  void read(const ShardFile& file, const std::string& key, Range range, ReadCallbacks callbacks);
  void stat(const ShardFile& file, StatCallback on_done);

  /// DiskCache::store(). A failure gives a warning, and counts as no room.
  DiskCache::Stored store(const ShardHandle& handle, DiskCache::Entry entry);
  /// Whether the last attempt to store succeeded.
  bool cache_works() const { return cache_works_; }
  Claims& claims();

 private:
  struct Request {
    std::shared_ptr<std::atomic<bool>> is_done;
    std::unique_ptr<PendingRequest> pending;
  };

  /// `start` begins a request. It gets a function through which to make the last callback.
  template <class Start>
  void add(const ShardFile& file, const Start& start);

  const std::shared_ptr<ShardCache> cache_;
  const Placement placement_;
  const std::size_t threads_;
  const BufferPool::Use reuse_;
  std::atomic<std::size_t> requests_ = 0, service_requests_ = 0, jobs_ = 0;
  std::atomic<std::uint64_t> download_bytes_ = 0, downloaded_ = 0;
  std::atomic<bool> cache_works_ = true;
  std::mutex mutex_;  // Guards the next two.
  std::shared_ptr<Claims> claims_;
  std::list<Request> pending_;
  TaskGroup urgent_, background_;
};

}  // namespace mdsio
