// Works on blocks with several threads, and hands the results back in order, on the caller's.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "base/executor.h"
#include "base/wait.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// A Task has a member `block`, and a method run() that works on it. Tasks are used again and
/// again, so memory is that of a few blocks for each thread. One thread may use a Relay.
template <class Task>
class Relay {
 public:
  Relay(std::function<std::unique_ptr<Task>()> make, std::function<void(Task&)> take)
      : make_(std::move(make)), take_(std::move(take)) {}

  /// Swaps `block` for a used one. Throws what an earlier block's run() or `take` throws.
  void submit(RowGroup& block) {
    while (!busy_.empty() && (busy_.size() == 2 * threads_ + 2 || bytes_ > kMaxBytes))
      take_oldest();
    if (free_.empty()) free_.push_back(&slots_.emplace_back(make_()));
    Slot* const slot = free_.back();
    free_.pop_back();
    std::swap(slot->task->block, block);
    if (busy_.empty() && slot->task->block.text.size() < kRowGroupBytes / 4) {
      // Handing a small file to a thread costs more than the work.
      slot->task->run();
      return finish(*slot);
    }
    slot->done = false;
    bytes_ += slot->task->block.text.size();
    busy_.push_back(slot);
    if (!pool_) pool_.emplace(threads_);
    pool_->post([this, slot] { run(*slot); });
  }

  void drain() {
    while (!busy_.empty()) take_oldest();
  }

  /// After drain().
  template <class Visit>
  void for_each_task(Visit visit) const {
    for (const Slot& slot : slots_) visit(*slot.task);
  }

 private:
  // One thread splits the rows, and cannot feed more.
  static constexpr std::size_t kMaxThreads = 8;
  // Only very long rows come near this.
  static constexpr std::size_t kMaxBytes = 64 << 20;

  struct Slot {
    explicit Slot(std::unique_ptr<Task> made) : task(std::move(made)) {}
    std::unique_ptr<Task> task;
    bool done = false;
    std::exception_ptr fault;
  };

  void run(Slot& slot) {
    try {
      slot.task->run();
    } catch (...) {
      slot.fault = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    slot.done = true;
    changed_.notify_one();
  }

  void take_oldest() {
    Slot& slot = *busy_.front();
    {
      std::unique_lock lock(mutex_);
      wait_interruptibly(changed_, lock, [&] { return slot.done; });
    }
    busy_.pop_front();
    bytes_ -= slot.task->block.text.size();
    if (slot.fault) std::rethrow_exception(slot.fault);
    finish(slot);
  }

  void finish(Slot& slot) {
    take_(*slot.task);
    free_.push_back(&slot);
  }

  std::function<std::unique_ptr<Task>()> make_;
  std::function<void(Task&)> take_;
  std::size_t threads_ = std::min(default_threads(), kMaxThreads);
  std::deque<Slot> slots_;
  std::deque<Slot*> busy_;
  std::vector<Slot*> free_;
  std::size_t bytes_ = 0;  // In the busy blocks.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<TaskGroup> pool_;  // Last, so that it ends first.
};

}  // namespace mdsio::records
