#include "base/executor.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <utility>

// Boost 1.74's Asio needs <utility> before it.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "base/wait.h"

namespace mdsio {

std::size_t default_threads() {
  if (const char* setting = std::getenv("MDSIO_THREADS")) {
    if (const long count = std::strtol(setting, nullptr, 10); count > 0) {
      return std::min(count, 1024L);
    }
  }
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

unsigned fork_generation() {
  static std::atomic<unsigned> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

struct TaskGroup::Threads {
  explicit Threads(std::size_t count) : pool(count) {}
  std::stop_source stop;
  boost::asio::thread_pool pool;
};

TaskGroup::TaskGroup(std::size_t threads)
    : threads_(std::make_unique<Threads>(std::max<std::size_t>(threads, 1))),
      generation_(fork_generation()) {}

TaskGroup::~TaskGroup() {
  if (generation_ == fork_generation()) {
    stop();
  } else {
    [[maybe_unused]] const Threads* abandoned = threads_.release();
  }
}

void TaskGroup::post(std::function<void()> task) {
  boost::asio::post(threads_->pool, [task = std::move(task), token = threads_->stop.get_token()] {
    const StopScope scope(token);
    task();
  });
}

void TaskGroup::stop() {
  threads_->stop.request_stop();
  threads_->pool.stop();
  // A task may be waiting for the host's lock.
  blocking([&] { threads_->pool.join(); });
}

void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
  threads = std::min(threads, count);
  if (threads <= 1) {
    for (std::size_t i = 0; i < count; ++i) {
      check_interrupt();
      work(i);
    }
    return;
  }
  std::mutex mutex;
  std::condition_variable changed;
  std::exception_ptr failure;
  std::size_t running = threads;
  std::atomic<std::size_t> next = 0;
  TaskGroup pool(threads);
  for (std::size_t t = 0; t < threads; ++t) {
    pool.post([&] {
      std::exception_ptr error;
      try {
        for (std::size_t i = next++; i < count; i = next++) {
          check_interrupt();
          work(i);
        }
      } catch (...) {
        error = std::current_exception();
      }
      const std::lock_guard lock(mutex);
      if (!failure) failure = error;
      --running;
      changed.notify_all();
    });
  }
  std::unique_lock lock(mutex);
  wait_interruptibly(changed, lock, [&] { return running == 0 || failure; });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace mdsio
