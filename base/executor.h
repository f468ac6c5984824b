// Runs work on other threads. Thread-safe.
//
// A process has one executor, which owns all of the library's threads. It starts a thread only when
// none is idle, and ends one that has been idle for a second. Tasks may block, so the executor sets
// no limit of its own; each TaskGroup does.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/fork.h"

namespace mdsio {

/// The cores that this process may use by its affinity and its cgroup, or $MDSIO_THREADS.
std::size_t default_threads();

/// Tasks that share a limit on how many run at once, and that are stopped together.
class TaskGroup {
 public:
  /// Takes no thread until there is a task.
  explicit TaskGroup(std::size_t threads);
  /// Calls stop().
  ~TaskGroup();
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  /// Tasks start in the order posted. A task must not throw.
  /// Throws Error if the group has no thread and the system allows no new one.
  void post(std::function<void()> task);
  /// Drops the tasks that have not begun and all later ones, interrupts the waits of the others,
  /// and waits for them to end. Does nothing in the child of a fork. Not for a task of this group.
  void stop();

 private:
  struct State;
  ProcessLocal<std::shared_ptr<State>> state_;
};

/// Destroys an object whose destructor stops tasks. If one of those is stuck in a system call, as
/// on a dead mount, this returns after a few seconds and the destructor ends in the background. So
/// the object must own all that its tasks use.
void destroy_or_abandon(std::shared_ptr<void> object);

/// Runs `work(i)` for each i below `count` on up to `threads` threads, and waits for them.
/// The first exception interrupts the rest and is thrown here.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace mdsio
