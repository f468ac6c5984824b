#include "upload/upload_queue.h"

#include <utility>

#include "base/text.h"
#include "base/wait.h"

namespace mdsio {

bool put_with_retries(Store& store, const std::string& key, const Payload& data, unsigned retry,
                      bool unique) {
  for (unsigned attempt = 0;; ++attempt) {
    try {
      if (store.create(key, data)) return true;
      if (!unique) return false;
      const auto info = store.stat(key);
      if (!info || info->size != data.size()) {
        throw StoreError(cat(store.url(key), ": the store refuses to create it"));
      }
      store.sync(key);
      return true;
    } catch (const AccessDenied&) {
      throw;
    } catch (const StoreError&) {
      if (attempt == retry) throw;
      sleep_interruptibly(std::chrono::milliseconds(10 << std::min(attempt, 10U)));
    }
  }
}

UploadQueue::UploadQueue(std::size_t capacity, std::function<void(const ShardEntry&)> on_stored)
    : capacity_(capacity), on_stored_(std::move(on_stored)) {}

void UploadQueue::push(Upload upload) {
  std::unique_lock lock(mutex_);
  wait_interruptibly(changed_, lock, [&] { return running_ < capacity_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  if (!pool_) pool_.emplace(capacity_);
  std::optional<ShardEntry>& slot = slots_.emplace_back();
  ++running_;
  pool_->post([this, &slot, upload = std::move(upload)]() mutable {
    run(slot, std::exchange(upload, nullptr));
  });
}

void UploadQueue::run(std::optional<ShardEntry>& slot, Upload upload) {
  std::exception_ptr failure;
  try {
    const ShardEntry shard = upload();
    upload = nullptr;  // Frees the shard's memory before there is room for the next.
    {
      const std::lock_guard lock(mutex_);
      slot = shard;
    }
    const std::lock_guard lock(report_mutex_);
    if (on_stored_) on_stored_(shard);
  } catch (...) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  --running_;
  changed_.notify_all();
}

std::vector<ShardEntry> UploadQueue::take(bool wait) {
  std::unique_lock lock(mutex_);
  if (wait) wait_interruptibly(changed_, lock, [&] { return running_ == 0 || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  std::vector<ShardEntry> shards;
  for (; !slots_.empty() && slots_.front(); slots_.pop_front()) {
    shards.push_back(std::move(*slots_.front()));
  }
  return shards;
}

std::vector<ShardEntry> UploadQueue::cancel() {
  if (pool_) pool_->stop();
  const std::lock_guard lock(mutex_);
  std::vector<ShardEntry> shards;
  for (std::optional<ShardEntry>& slot : slots_) {
    if (slot) shards.push_back(std::move(*slot));
  }
  slots_.clear();
  return shards;
}

}  // namespace mdsio
