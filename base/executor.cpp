#include "base/executor.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <future>
#include <thread>
#include <utility>
#include <variant>

// Boost 1.74's Asio needs <utility> before it.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include <mdsio/error.h>
#include <mdsio/warning.h>

#include "base/cgroup.h"
#include "base/ordered_queue.h"
#include "base/slow_wait.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

namespace asio = boost::asio;

constexpr std::chrono::seconds kThreadIdleTime{1};
// A group keeps an idle thread for this long. Codecs hold megabytes for each thread that has used
// them, so steady work should stay on the same few.
constexpr std::chrono::milliseconds kGroupIdleTime{250};

constexpr std::chrono::seconds kAbandonAfter{3};

// For destructors.
void warn_quietly(const std::string& message) {
  try {
    warn(message);
  } catch (const std::exception&) {  // Ignored: the host has made warnings errors.
  }
}

class Executor {
 public:
  /// Starts `job` at once. Throws std::system_error if that needs a thread that cannot be started.
  void run(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (spare_threads_ == 0) {
      std::thread([this] { serve(); }).detach();
    } else {
      --spare_threads_;
    }
    asio::post(context_, std::move(job));
  }

 private:
  void serve() {
    for (;;) {
      const bool has_worked = context_.run_one_for(kThreadIdleTime) != 0;
      const std::lock_guard lock(mutex_);
      if (has_worked) {
        ++spare_threads_;
      } else if (spare_threads_ > 0) {
        --spare_threads_;
        return;
      }
    }
  }

  asio::io_context context_;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{context_.get_executor()};
  std::mutex mutex_;
  std::size_t spare_threads_ = 0;  // The threads, less the jobs that are running or about to.
};

}  // namespace

std::size_t default_threads() {
  if (const char* setting = std::getenv("MDSIO_THREADS")) {
    if (const long count = std::strtol(setting, nullptr, 10); count > 0) {
      return std::min(count, 1024L);
    }
  }
  static std::atomic<std::size_t> quota = 0;  // Read once, since that takes a dozen files.
  if (quota == 0) quota = read_cgroup_limits().cores.value_or(CPU_SETSIZE);
  cpu_set_t cores;
  return std::min<std::size_t>(
      quota, sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
}

struct TaskGroup::State {
  explicit State(std::size_t limit) : max_threads(std::max<std::size_t>(limit, 1)) {}

  // What each of the group's threads does.
  void serve() {
    const StopScope scope(stop.get_token());
    std::unique_lock lock(mutex);
    const auto is_wanted = [&] { return !tasks.empty() || stop.stop_requested(); };
    while (posted.wait_for(lock, kGroupIdleTime, is_wanted) && !stop.stop_requested()) {
      std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      ++running;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      if (--running == 0) idle.notify_all();
    }
    --threads;
  }

  const std::size_t max_threads;
  std::stop_source stop;
  std::mutex mutex;
  std::condition_variable posted, idle;
  std::deque<std::function<void()>> tasks;
  std::size_t threads = 0, running = 0;
};

TaskGroup::TaskGroup(std::size_t threads) {
  state_.get_or_create(std::make_shared<State>(threads));
}

TaskGroup::~TaskGroup() { stop(); }

void TaskGroup::post(std::function<void()> task) {
  if (state_.is_inherited()) throw InvalidArgument("this work cannot go on in the child of a fork");
  const std::shared_ptr<State> state = *state_.get();
  std::unique_lock lock(state->mutex);
  if (state->stop.stop_requested()) return;
  if (state->threads < std::min(state->max_threads, state->running + state->tasks.size() + 1)) {
    try {
      process_singleton<Executor>().run([state] { state->serve(); });
      ++state->threads;
    } catch (const std::system_error& error) {
      if (state->threads == 0) {
        throw Error(cat("cannot start a thread: ", error.what(), ". Raise the limit on processes ",
                        "(ulimit -u, or the job's pids.max), or set MDSIO_THREADS=1 to use fewer"));
      }
    }
  }
  state->tasks.push_back(std::move(task));
  lock.unlock();
  state->posted.notify_one();
}

void TaskGroup::stop() {
  if (state_.is_inherited()) return;
  State& state = **state_.get();
  std::deque<std::function<void()>> dropped;  // Freed without the lock, once nothing runs.
  {
    const std::lock_guard lock(state.mutex);
    state.stop.request_stop();
    state.posted.notify_all();
    dropped.swap(state.tasks);
    if (state.running == 0) return;
  }
  // A task may be waiting for the host's lock.
  blocking([&] {
    std::unique_lock lock(state.mutex);
    const auto has_ended = [&] { return state.running == 0; };
    if (state.idle.wait_for(lock, kNoticeAfter, has_ended)) return;
    lock.unlock();
    warn_quietly(
        "waiting for a thread that cannot be cancelled. A file system or a callback may not be "
        "answering");
    lock.lock();
    state.idle.wait(lock, has_ended);
  });
}

void destroy_or_abandon(std::shared_ptr<void> object) {
  const auto ended = std::make_shared<std::promise<void>>();
  const std::future<void> end = ended->get_future();
  const auto held = std::make_shared<std::shared_ptr<void>>(std::move(object));
  try {
    process_singleton<Executor>().run([held, ended] {
      held->reset();
      ended->set_value();
    });
  } catch (const std::system_error&) {
    return;  // Without a thread, it is destroyed here.
  }
  end.wait_for(kAbandonAfter);
}

void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto run = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      check_interrupt();
      work(i);
    }
    return std::monostate();
  };
  threads = std::min(threads, count);
  if (threads <= 1) {
    run();
    return;
  }
  OrderedQueue<std::monostate> queue(threads);
  for (std::size_t t = 0; t < threads; ++t) queue.push(run);
  const QueueStatus status =
      queue.wait_until([](const QueueStatus& now) { return now.unfinished == 0 || now.error; });
  if (status.error) std::rethrow_exception(status.error);
}

}  // namespace mdsio
