#include "reader/cache/shard_cache.h"

#include "base/wait.h"

namespace mdsio {
namespace {

constexpr std::size_t kMaxIdleShards = 4096;
// Nobody can evict a shard that this process keeps open, so it keeps few.
constexpr std::uint64_t kIdleShareOfCache = 16;

}  // namespace

Shelf::Lease Shelf::lease(std::uint32_t shard) {
  std::unique_lock lock(mutex_);
  if (slots_.size() >= sweep_at_) {
    std::erase_if(slots_, [](const auto& slot) { return slot.second.expired(); });
    sweep_at_ = 2 * slots_.size() + 64;
  }
  std::weak_ptr<Slot>& known = slots_[shard];
  Lease lease = known.lock();
  if (!lease) known = lease = std::make_shared<Slot>(Slot{.shard = shard});
  // Anything may have happened to the cache while the shard lay idle.
  const std::shared_ptr<Image> idle = lease->idle ? lease->image : nullptr;
  lock.unlock();
  if (idle && idle->is_cut_short()) forget(lease, idle);
  return lease;
}

std::shared_ptr<Image> Shelf::find_complete(const Lease& lease, const Purpose& purpose) {
  const std::lock_guard lock(mutex_);
  if (!lease->image || !lease->image->is_complete()) return nullptr;
  if (lease->idle && purpose.kind == Purpose::Kind::kRandomAccess) {
    idle_.splice(idle_.end(), idle_, *lease->idle);
  }
  return lease->image;
}

Opened Shelf::open(const Lease& lease, const Purpose& purpose) {
  std::list<Idle> dropped;
  std::unique_lock lock(mutex_);
  wait_interruptibly(opened_, lock, [&] { return !lease->is_opening; });
  Opened opened{lease->image ? lease->image : lease->excess.lock(), !lease->image};
  if (!opened.image) {
    lease->is_opening = true;
    lock.unlock();
    std::exception_ptr fault;
    try {
      opened = opener_.open(lease->shard, purpose, [this] { free_idle(); });
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    lease->is_opening = false;
    opened_.notify_all();
    if (fault) std::rethrow_exception(fault);
    if (!opened.image) return opened;
    if (opened.is_excess) {
      lease->excess = opened.image;
    } else {
      lease->image = opened.image;
    }
  }
  // An iteration holds what it will use again, but the next epoch of a small dataset is free.
  const Image::Home home = opened.image->home();
  const std::uint64_t all_such =
      home == Image::Home::kInPlace ? table_->mapped_bytes() : table_->local_decoded_bytes();
  const bool is_small =
      home != Image::Home::kCache && !opened.image->origin().remote && all_such <= kIdleMemory;
  if (purpose.kind == Purpose::Kind::kRandomAccess || opened.is_excess || is_small) {
    keep_idle(lease, opened.image, dropped);
  }
  return opened;
}

bool Shelf::use(const Lease& lease, Purpose purpose,
                const std::function<void(const Opened&)>& work) {
  const bool is_prefetch = purpose.kind == Purpose::Kind::kPrefetch;
  for (int cache_faults = 0;;) {
    std::string name = opener_.entry_of(lease->shard).file().basename;
    Opened opened;
    try {
      opened = open(lease, purpose);
      if (!opened.image || (is_prefetch && opened.is_excess)) return false;
      name = opened.image->origin().entry.file().basename;
      work(opened);
      return true;
    } catch (const CacheFault& fault) {
      forget(lease, opened.image);
      // A file that was removed is made again. A full disk or a stopped process fails twice.
      if (++cache_faults < 2) continue;
      opener_.report(fault);
      purpose.avoid_cache = true;
    } catch (const NotFound&) {
      forget(lease, opened.image);
      if (!opener_.relocate(lease->shard, name)) throw;
    } catch (const AccessDenied&) {
      // That is how S3 tells a caller who may not list that a file is missing.
      if (!opener_.relocate(lease->shard, name)) throw;
      forget(lease, opened.image);
    } catch (const CorruptData&) {
      // Samples may have been read from this image, so its fault must reach the consumer.
      if (!is_prefetch) forget(lease, opened.image);
      throw;
    }
  }
}

void Shelf::forget(const Lease& lease, const std::shared_ptr<Image>& image) {
  std::list<Idle> dropped;
  const std::lock_guard lock(mutex_);
  if (!image || (lease->image != image && lease->excess.lock() != image)) return;
  lease->image.reset();
  lease->excess.reset();
  drop_idle(*lease, dropped);
}

void Shelf::free_idle() {
  std::list<Idle> dropped;
  const std::lock_guard lock(mutex_);
  for (auto at = idle_.begin(); at != idle_.end();) {
    const Idle& idle = *at++;
    // An excess image makes no room by going.
    if (idle.lease->image && idle.image->home() != Image::Home::kInPlace) {
      drop_idle(*idle.lease, dropped);
    }
  }
}

void Shelf::keep_idle(const Lease& lease, const std::shared_ptr<Image>& image,
                      std::list<Idle>& dropped) {
  drop_idle(*lease, dropped);
  lease->idle = idle_.insert(idle_.end(), {lease, image});
  idle_bytes(*image) += image->origin().entry.raw.bytes;
  if (idle_.size() > kMaxIdleShards) drop_idle(*idle_.front().lease, dropped);
  if (image->home() == Image::Home::kInPlace) return;

  const bool in_memory = image->home() == Image::Home::kMemory;
  const std::uint64_t limit = in_memory ? std::min(kIdleMemory, table_->memory_limit())
                                        : table_->cache().limit() / kIdleShareOfCache;
  for (auto at = idle_.begin(); at != idle_.end() && idle_bytes(*image) > limit;) {
    const Idle& idle = *at++;
    // Unlike the cache, memory keeps nothing that is let go, so the newest stays whatever its size.
    if (idle.image->home() == image->home() && !(in_memory && idle.image == image)) {
      drop_idle(*idle.lease, dropped);
    }
  }
}

void Shelf::drop_idle(Slot& slot, std::list<Idle>& dropped) {
  if (!slot.idle) return;
  const Image& image = *(*slot.idle)->image;
  idle_bytes(image) -= image.origin().entry.raw.bytes;
  dropped.splice(dropped.end(), idle_, *slot.idle);
  slot.idle.reset();
}

}  // namespace mdsio
