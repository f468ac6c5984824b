// Runs jobs in parallel, and hands their results back in the order in which they were pushed.
//
// The queue has no bound of its own. A producer sets one by waiting on the Status before it pushes.
// Thread-safe, but only one thread at a time may pop.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/executor.h"
#include "base/wait.h"

namespace mdsio {

struct QueueStatus {
  std::size_t jobs = 0;        ///< Pushed and not yet popped.
  std::size_t unfinished = 0;  ///< Of those, the ones that are running or have not begun.
  std::uint64_t bytes = 0;     ///< The sum of what push() was told about those jobs.
  bool is_ready = false;       ///< Whether pop() has a result or an error without waiting.
  bool is_closed = false;
  std::exception_ptr error;  ///< The first that any job threw, even before its turn.
};

template <class T>
class OrderedQueue {
 public:
  /// Hands over a result before the job has ended, and waits until it is popped.
  using Yield = std::function<void(T)>;

  /// Runs up to `threads` jobs at once. The destructor interrupts them and waits for them.
  explicit OrderedQueue(std::size_t threads) : OrderedQueue(std::make_shared<TaskGroup>(threads)) {}
  /// Shares the threads of `group`. Jobs then run on until its last owner lets go of it.
  explicit OrderedQueue(std::shared_ptr<TaskGroup> group) : group_(std::move(group)) {}

  /// `job` is skipped if one before it has already failed. It is freed before it counts as
  /// finished.
  void push(std::function<T()> job, std::uint64_t bytes = 0) {
    push_yielding([job = std::move(job)](const Yield& /*yield*/) { return job(); }, bytes);
  }
  /// For a job whose whole result may be too large to hold.
  void push_yielding(std::function<T(const Yield&)> job, std::uint64_t bytes = 0) {
    const auto entry = std::make_shared<Entry>(Entry{.job = std::move(job), .bytes = bytes});
    const std::lock_guard lock(state_->mutex);
    group_->post([state = state_, entry] { state->run(*entry); });
    state_->entries.push_back(entry);
    ++state_->totals.unfinished;
    state_->totals.bytes += bytes;
  }
  /// For a job that the producer has run itself.
  void push_result(T result, std::uint64_t bytes = 0) {
    Entry entry{.bytes = bytes, .result = std::move(result), .is_finished = true};
    std::unique_lock lock(state_->mutex);
    state_->entries.push_back(std::make_shared<Entry>(std::move(entry)));
    state_->totals.bytes += bytes;
    lock.unlock();
    state_->changed.notify_all();
  }

  /// Tells those who wait that the producer or the consumer has finished. It stops no job.
  void close() {
    const std::lock_guard lock(state_->mutex);
    state_->totals.is_closed = true;
    state_->changed.notify_all();
  }

  QueueStatus status() const {
    const std::lock_guard lock(state_->mutex);
    return state_->status();
  }
  /// Waits, interruptibly, until `is_met(status)`, which is tested when a job finishes or is popped
  /// and when the queue is closed. Returns that status.
  template <class Condition>
  QueueStatus wait_until(Condition is_met) const {
    std::unique_lock lock(state_->mutex);
    wait_interruptibly(state_->changed, lock, [&] { return is_met(state_->status()); });
    return state_->status();
  }

  /// Waits for the oldest job's next result. Nothing if there is no job.
  /// If that job threw, this call and all later ones throw the same.
  std::optional<T> pop() {
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    if (state.entries.empty()) return std::nullopt;
    const std::shared_ptr<Entry> entry = state.entries.front();
    wait_interruptibly(state.changed, lock, [&] { return entry->result || entry->error; });
    if (entry->error) std::rethrow_exception(entry->error);
    std::optional<T> result = std::exchange(entry->result, std::nullopt);
    if (entry->is_finished) {
      state.totals.bytes -= entry->bytes;
      state.entries.pop_front();
    }
    lock.unlock();
    state.changed.notify_all();
    return result;
  }

  /// Stops the group, and takes the results of all jobs that succeeded, whichever others did not.
  std::vector<T> cancel() {
    group_->stop();
    std::deque<std::shared_ptr<Entry>> entries;
    {
      const std::lock_guard lock(state_->mutex);
      entries.swap(state_->entries);
      state_->totals = {.is_closed = true, .error = state_->totals.error};
    }
    std::vector<T> results;
    for (const auto& entry : entries) {
      if (entry->result) results.push_back(std::move(*entry->result));
    }
    return results;
  }

 private:
  struct Entry {
    std::function<T(const Yield&)> job;
    std::uint64_t bytes = 0;
    std::optional<T> result;
    std::exception_ptr error;
    bool is_finished = false;
  };

  struct State {
    QueueStatus status() const {
      QueueStatus now = totals;
      now.jobs = entries.size();
      now.is_ready = !entries.empty() && (entries.front()->result || entries.front()->error);
      return now;
    }

    void throw_earlier_error(const Entry& entry) {
      const std::lock_guard lock(mutex);
      for (auto at = entries.begin(); totals.error && at->get() != &entry; ++at) {
        if ((*at)->error) std::rethrow_exception((*at)->error);
      }
    }

    void run(Entry& entry) {
      std::optional<T> result;
      std::exception_ptr error;
      try {
        const auto job = std::exchange(entry.job, nullptr);
        throw_earlier_error(entry);
        result.emplace(job([&](T part) {
          std::unique_lock lock(mutex);
          entry.result.emplace(std::move(part));
          changed.notify_all();
          wait_interruptibly(changed, lock, [&] { return !entry.result; });
        }));
      } catch (...) {
        error = std::current_exception();
      }
      {
        const std::lock_guard lock(mutex);
        entry.result.swap(result);
        entry.error = error;
        entry.is_finished = true;
        --totals.unfinished;
        if (!totals.error) totals.error = error;
      }
      changed.notify_all();
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::shared_ptr<Entry>> entries;
    QueueStatus totals;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::shared_ptr<TaskGroup> group_;  // Last, so that the jobs end first.
};

}  // namespace mdsio
