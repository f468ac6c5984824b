#include "base/fork.h"

#include <pthread.h>

namespace mdsio {
namespace {

std::atomic<unsigned> forks = 0;
std::mutex mutex;

void enter_child() {
  ++forks;
  mutex.unlock();
}

// At load time, because a fork can interrupt the initialisation of a local static.
[[maybe_unused]] const int registered =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, enter_child);

}  // namespace

// Forks are counted because getpid() is a system call, and a process id can be reused.
unsigned ForkGuard::count_forks() { return forks.load(std::memory_order_relaxed); }

std::unique_lock<std::mutex> lock_against_fork() { return std::unique_lock(mutex); }

void after_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

}  // namespace mdsio
