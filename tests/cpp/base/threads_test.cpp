// The executor, the ordered queue and the guard against fork.
#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <set>
#include <thread>

#include <mdsio/error.h>

#include "base/fork_shield.h"
#include "base/ordered_queue.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using testing::ElementsAre;

void wait_until_interrupted() { sleep_interruptibly(std::chrono::hours(1)); }

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) _exit(check() ? 0 : 1);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Executor, ParallelCallsShareThreads) {
  std::mutex mutex;
  std::set<pid_t> threads;
  for (int call = 0; call < 500; ++call) {
    parallel_for(2, 2, [&](std::size_t) {
      const std::lock_guard lock(mutex);
      threads.insert(syscall(SYS_gettid));
    });
  }
  EXPECT_LT(threads.size(), 100);
}

TEST(Executor, TasksThatWaitForEachOtherAllRun) {
  std::latch all(6 * 6);
  parallel_for(
      6, 6, [&](std::size_t) { parallel_for(6, 6, [&](std::size_t) { all.arrive_and_wait(); }); });
  EXPECT_TRUE(all.try_wait());
}

TEST(Executor, TheFirstErrorInterruptsTheRest) {
  const auto work = [](std::size_t i) {
    if (i == 2) throw CorruptData("third");
    wait_until_interrupted();
  };
  EXPECT_ERROR(parallel_for(9, 3, work), CorruptData, "third");
}

TEST(TaskGroup, KeepsItsLimitAndDropsWhatHasNotBegun) {
  std::atomic<int> begun = 0;
  std::latch two(2);
  TaskGroup group(2);
  for (int i = 0; i < 5; ++i) {
    group.post([&] {
      ++begun;
      two.count_down();
      EXPECT_THROW(wait_until_interrupted(), Interrupted);
    });
  }
  two.wait();
  group.stop();
  group.post([&] { ++begun; });
  EXPECT_EQ(begun, 2);
}

TEST(OrderedQueue, ResultsComeInOrderAndAnErrorInItsTurn) {
  OrderedQueue<int> queue(3);
  std::latch go(1);
  queue.push([&] { return go.wait(), 1; }, 10);
  queue.push_result(2, 20);
  queue.push([]() -> int { throw CorruptData("third"); }, 40);
  const QueueStatus status = queue.wait_until([](const auto& now) { return now.unfinished == 1; });
  EXPECT_TRUE(status.error && !status.is_ready && status.jobs == 3 && status.bytes == 70);
  go.count_down();
  EXPECT_EQ(queue.pop(), 1);
  EXPECT_EQ(queue.pop(), 2);
  EXPECT_EQ(queue.status().bytes, 40);
  for (int again = 0; again < 2; ++again) EXPECT_ERROR(queue.pop(), CorruptData, "third");
}

TEST(OrderedQueue, AJobAfterAFailedOneIsSkipped) {
  OrderedQueue<int> queue(1);
  bool has_run = false;
  queue.push([] { return 1; });
  queue.push([]() -> int { throw CorruptData("second"); });
  queue.push([&] { return has_run = true, 3; });
  queue.wait_until([](const auto& now) { return now.unfinished == 0; });
  EXPECT_FALSE(has_run);
  EXPECT_THAT(queue.cancel(), ElementsAre(1));
}

TEST(OrderedQueue, AJobMayHandOverParts) {
  OrderedQueue<int> queue(2);
  for (const int first : {0, 3}) {
    queue.push_yielding([first](const auto& yield) {
      yield(first);
      yield(first + 1);
      return first + 2;
    });
  }
  std::vector<int> results;
  while (const auto result = queue.pop()) results.push_back(*result);
  EXPECT_THAT(results, ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(OrderedQueue, CancellingKeepsWhatSucceeded) {
  OrderedQueue<int> queue(2);
  queue.push([] { return wait_until_interrupted(), 1; });
  queue.push([] { return 2; });
  queue.wait_until([](const auto& now) { return now.unfinished == 1; });
  EXPECT_THAT(queue.cancel(), ElementsAre(2));
  EXPECT_EQ(queue.pop(), std::nullopt);
}

TEST(Fork, AChildNeitherUsesNorDestroysItsParentsState) {
  const auto value = std::make_shared<int>(7);
  ProcessLocal<std::shared_ptr<int>> local;
  local.get_or_create(value);
  EXPECT_TRUE(holds_in_child([&] {
    const bool was_empty = local.is_inherited() && local.get() == nullptr;
    const bool is_new = local.get_or_create() == nullptr;
    local.reset();
    return was_empty && is_new && value.use_count() == 2;
  }));
  EXPECT_EQ(local.get_or_create(), value);
}

TEST(Fork, AChildNeverFindsALockOfShieldedWorkTaken) {
  std::mutex library_lock;
  const std::jthread user([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const ForkShield shield;
      const std::lock_guard lock(library_lock);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = ::fork();
    if (child == 0) {
      const ForkShield shield;
      ::_exit(library_lock.try_lock() ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(Fork, AChildHasAnExecutorOfItsOwn) {
  auto busy = std::make_unique<OrderedQueue<int>>(1);
  busy->push([] { return wait_until_interrupted(), 1; });
  parallel_for(4, 4, [](std::size_t) {});
  EXPECT_TRUE(holds_in_child([&] {
    busy.reset();
    std::atomic<std::size_t> sum = 0;
    parallel_for(4, 4, [&](std::size_t i) { sum += i; });
    return sum == 6;
  }));
}

}  // namespace
}  // namespace mdsio
