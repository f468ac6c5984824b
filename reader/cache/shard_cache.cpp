#include "reader/cache/shard_cache.h"

#include "base/wait.h"

namespace mdsio {
namespace {

constexpr std::size_t kMaxIdleShards = 4096;
// An open shard cannot be evicted, so idle ones may take only a sixteenth of the disk cache.
constexpr std::uint64_t kIdleShareOfCache = 16;

}  // namespace

ShardCache::ShardHandle ShardCache::handle(std::uint32_t shard) {
  std::unique_lock lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 64;
  }
  std::weak_ptr<Entry>& known = entries_[shard];
  ShardHandle handle = known.lock();
  if (!handle) known = handle = std::make_shared<Entry>(Entry{.shard = shard});
  // Somebody may have truncated the cache file while the shard was idle.
  const std::shared_ptr<ShardData> idle = handle->idle ? handle->data : nullptr;
  lock.unlock();
  if (idle && idle->is_truncated()) forget(handle, idle);
  return handle;
}

std::shared_ptr<ShardData> ShardCache::find_complete(const ShardHandle& handle,
                                                     const AccessHint& hint) {
  const std::lock_guard lock(mutex_);
  if (!handle->data || !handle->data->is_complete()) return nullptr;
  if (handle->idle && hint.kind == AccessHint::Kind::kRandomAccess) {
    idle_.splice(idle_.end(), idle_, *handle->idle);
  }
  return handle->data;
}

OpenedShard ShardCache::open(const ShardHandle& handle, const AccessHint& hint) {
  std::list<Idle> dropped;
  std::unique_lock lock(mutex_);
  wait_interruptibly(opened_, lock, [&] { return !handle->is_opening; });
  OpenedShard opened{handle->data ? handle->data : handle->over_limit.lock(), !handle->data};
  if (!opened.data) {
    handle->is_opening = true;
    lock.unlock();
    std::exception_ptr error;
    try {
      opened = opener_.open(handle->shard, hint, [this] { free_idle(); });
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    handle->is_opening = false;
    opened_.notify_all();
    if (error) std::rethrow_exception(error);
    if (!opened.data) return opened;
    if (opened.is_over_limit) {
      handle->over_limit = opened.data;
    } else {
      handle->data = opened.data;
    }
  }
  // An iteration holds its own shards. A small dataset stays open anyway, for the next epoch.
  const ShardData::Placement placement = opened.data->placement();
  const std::uint64_t all_such = placement == ShardData::Placement::kInPlace
                                     ? table_->mapped_bytes()
                                     : table_->local_decoded_bytes();
  const bool is_small = placement != ShardData::Placement::kCache && !opened.data->file().remote &&
                        all_such <= kIdleMemory;
  if (hint.kind == AccessHint::Kind::kRandomAccess || opened.is_over_limit || is_small) {
    keep_idle(handle, opened.data, dropped);
  }
  return opened;
}

bool ShardCache::use(const ShardHandle& handle, AccessHint hint,
                     const std::function<void(const OpenedShard&)>& work) {
  const bool is_prefetch = hint.kind == AccessHint::Kind::kPrefetch;
  for (int cache_errors = 0;;) {
    std::string name = opener_.entry_of(handle->shard).file().basename;
    OpenedShard opened;
    try {
      opened = open(handle, hint);
      if (!opened.data || (is_prefetch && opened.is_over_limit)) return false;
      name = opened.data->file().entry.file().basename;
      work(opened);
      return true;
    } catch (const CacheError& error) {
      forget(handle, opened.data);
      // A file that was removed is made again. A full disk or a stopped process fails twice.
      if (++cache_errors < 2) continue;
      opener_.report(error);
      hint.avoid_cache = true;
    } catch (const NotFound&) {
      forget(handle, opened.data);
      if (!opener_.relocate(handle->shard, name)) throw;
    } catch (const AccessDenied&) {
      // That is how S3 tells a caller who may not list that a file is missing.
      if (!opener_.relocate(handle->shard, name)) throw;
      forget(handle, opened.data);
    } catch (const CorruptData&) {
      // Samples may have been read from this data, so its error must reach the consumer.
      if (!is_prefetch) forget(handle, opened.data);
      throw;
    }
  }
}

void ShardCache::forget(const ShardHandle& handle, const std::shared_ptr<ShardData>& data) {
  std::list<Idle> dropped;
  const std::lock_guard lock(mutex_);
  if (!data || (handle->data != data && handle->over_limit.lock() != data)) return;
  handle->data.reset();
  handle->over_limit.reset();
  drop_idle(*handle, dropped);
}

void ShardCache::free_idle() {
  std::list<Idle> dropped;
  const std::lock_guard lock(mutex_);
  for (auto at = idle_.begin(); at != idle_.end();) {
    const Idle& idle = *at++;
    // A shard that is over the limit frees none of the budget.
    if (idle.handle->data && idle.data->placement() != ShardData::Placement::kInPlace) {
      drop_idle(*idle.handle, dropped);
    }
  }
}

void ShardCache::keep_idle(const ShardHandle& handle, const std::shared_ptr<ShardData>& data,
                           std::list<Idle>& dropped) {
  drop_idle(*handle, dropped);
  handle->idle = idle_.insert(idle_.end(), {handle, data});
  idle_bytes(*data) += data->file().entry.raw.bytes;
  if (idle_.size() > kMaxIdleShards) drop_idle(*idle_.front().handle, dropped);
  if (data->placement() == ShardData::Placement::kInPlace) return;

  const bool in_memory = data->placement() == ShardData::Placement::kMemory;
  const std::uint64_t limit = in_memory ? std::min(kIdleMemory, table_->memory_limit())
                                        : table_->cache().limit() / kIdleShareOfCache;
  for (auto at = idle_.begin(); at != idle_.end() && idle_bytes(*data) > limit;) {
    const Idle& idle = *at++;
    // A shard dropped from memory must be decoded again, so the newest stays whatever its size.
    if (idle.data->placement() == data->placement() && !(in_memory && idle.data == data)) {
      drop_idle(*idle.handle, dropped);
    }
  }
}

void ShardCache::drop_idle(Entry& entry, std::list<Idle>& dropped) {
  if (!entry.idle) return;
  const ShardData& data = *(*entry.idle)->data;
  idle_bytes(data) -= data.file().entry.raw.bytes;
  dropped.splice(dropped.end(), idle_, *entry.idle);
  entry.idle.reset();
}

}  // namespace mdsio
