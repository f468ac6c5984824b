// A pool of threads, on Boost.Asio. Thread-safe.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace mdsio {

/// The cores that this process may use, or $MDSIO_THREADS.
std::size_t default_threads();

/// Counts the forks that led to this process. An object that owns threads notes it, and in a
/// child, where its threads are gone and its mutexes may be locked, abandons its state.
unsigned fork_generation();

class TaskGroup {
 public:
  explicit TaskGroup(std::size_t threads);
  /// Stops the pool. In the child of a fork it lets go of the threads instead.
  ~TaskGroup();
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  /// Tasks start in the order posted. A task must not throw.
  void post(std::function<void()> task);
  /// Drops the tasks that have not begun, interrupts the waits of the others, and joins them.
  void stop();

 private:
  struct Threads;
  std::unique_ptr<Threads> threads_;
  unsigned generation_;
};

/// Runs `work(i)` for each i below `count` on up to `threads` threads, and waits for them.
/// The first exception interrupts the rest and is thrown here.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace mdsio
