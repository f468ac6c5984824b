#include "upload/upload_queue.h"

#include <utility>

#include <mdsio/warning.h>

#include "base/slow_wait.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio {

void with_retries(unsigned retry, const std::function<void()>& work) {
  for (unsigned attempt = 0;; ++attempt) {
    try {
      return work();
    } catch (const AccessDenied&) {
      throw;
    } catch (const StoreError&) {
      if (attempt == retry) throw;
      sleep_interruptibly(std::chrono::milliseconds(10 << std::min(attempt, 10U)));
    }
  }
}

bool put_with_retries(Store& store, const std::string& key, const Payload& data, unsigned retry,
                      bool unique) {
  bool created = false;
  with_retries(retry, [&] {
    created = store.create(key, data).has_value();
    if (created || !unique) return;
    const auto info = store.stat(key);
    if (!info || info->size != data.size()) {
      throw StoreError(cat(store.url(key), ": the store refuses to create it"));
    }
    store.sync(key);
  });
  return created || unique;
}

QueueStatus UploadQueue::wait_for_fewer_than(std::size_t limit) const {
  const auto is_over = [&](const QueueStatus& now) { return now.unfinished < limit || now.error; };
  SlowWait wait(std::chrono::seconds(30));
  QueueStatus status = queue_.wait_until(
      [&](const QueueStatus& now) { return is_over(now) || wait.is_notice_due(); });
  if (!is_over(status)) {
    warn(cat(printable(place_), ": still waiting for a shard to be stored, after ",
             wait.elapsed().count(), " s"));
    status = queue_.wait_until(is_over);
  }
  if (status.error) std::rethrow_exception(status.error);
  return status;
}

void UploadQueue::push(std::function<ShardEntry()> upload) {
  wait_for_fewer_than(capacity_);
  queue_.push(std::move(upload));
}

void UploadQueue::wait_for_stored() const {
  queue_.wait_until([](const QueueStatus& now) { return now.is_ready && !now.error; });
}

std::vector<ShardEntry> UploadQueue::take(bool wait) {
  QueueStatus status = wait_for_fewer_than(wait ? 1 : SIZE_MAX);
  std::vector<ShardEntry> shards;
  // An error that comes meanwhile is left for the next call, so that no popped shard is lost.
  for (; status.is_ready && !status.error; status = queue_.status())
    shards.push_back(*queue_.pop());
  return shards;
}

}  // namespace mdsio
