// One pass over the inputs: reads each in its format, and reports progress. Not thread-safe.
#pragma once

#include <span>

#include "base/ordered_queue.h"
#include "ingest/input.h"

namespace mdsio::records {

/// Runs a Task on each row group in parallel, and passes the finished tasks to `on_done` in order,
/// on the calling thread. Tasks are reused, with their buffers. A Task has a `group`, and a
/// run() that returns `this`.
template <class Task>
class TaskPool {
 public:
  explicit TaskPool(std::function<void(Task&)> on_done) : on_done_(std::move(on_done)) {}

  /// Waits for room, and returns an idle task, or a new one made from `arguments`.
  Task& acquire(const auto&... arguments) {
    while (is_full(queue_.status())) finish(**queue_.pop());
    if (idle_.empty()) return tasks_.emplace_back(arguments...);
    Task& task = *idle_.back();
    idle_.pop_back();
    return task;
  }

  /// Swaps `group` into an acquired task, and runs it.
  void start(Task& task, RowGroup& group) {
    std::swap(task.group, group);
    const std::size_t bytes = task.group.text.size();
    // For a small file, a handoff to another thread costs more than the work.
    if (queue_.status().jobs == 0 && bytes < kRowGroupBytes / 4) return finish(*task.run());
    queue_.push([&task] { return task.run(); }, bytes);
  }

  void finish_all() {
    while (const auto task = queue_.pop()) finish(**task);
  }

  /// Waits for the tasks, and passes none of them on.
  void drop_all() {
    while (const auto task = queue_.pop()) idle_.push_back(*task);
  }

  const std::deque<Task>& tasks() const { return tasks_; }

 private:
  // Only very long rows reach 64 MiB.
  bool is_full(const QueueStatus& queue) const {
    return queue.jobs >= 2 * threads_ + 2 || queue.bytes > (64 << 20);
  }

  void finish(Task& task) {
    idle_.push_back(&task);
    on_done_(task);
  }

  std::function<void(Task&)> on_done_;
  std::deque<Task> tasks_;
  std::vector<Task*> idle_;
  // One thread splits the rows, and cannot feed more than 8.
  std::size_t threads_ = std::min<std::size_t>(default_threads(), 8);
  OrderedQueue<Task*> queue_{threads_};
};

class Pass {
 public:
  /// While `inferring`, the fields that hold whole files are left empty.
  Pass(std::span<const Input> inputs, const InputOptions& options, bool inferring);

  struct Outcome {
    enum class Kind : std::uint8_t {
      kRead,
      kTable,       ///< No row was passed on: read it as a Table.
      kPassedOver,  ///< A file in a folder that turned out not to be data.
      kGone,        ///< A file in a folder that has been moved or removed since it was listed.
    };
    Kind kind = Kind::kRead;
    /// A warning if the input has an incomplete end that was not read, or else empty.
    std::string unread;
    std::string reason;              ///< For the last two kinds.
    std::vector<std::string> notes;  ///< Other warnings.
  };

  /// Reads `input` from its start.
  Outcome read(Input& input, const RowGroupSink& sink);
  /// Adds `rows` to the progress, and reports it.
  void count(std::uint64_t rows);
  /// Says that `input` will not be read again in this pass.
  void leave(Input& input);

 private:
  Outcome read_records(Input& input, bool allow_text, const RowGroupSink& sink);
  Outcome read_as_archive(Input& input, const RowGroupSink& sink);
  Outcome read_whole(Input& input, const RowGroupSink& sink);

  const InputOptions& options_;
  IngestProgress progress_;
  std::uint64_t finished_bytes_ = 0;
};

}  // namespace mdsio::records
