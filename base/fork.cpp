#include "base/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>

#include "base/fork_shield.h"

namespace mdsio {
namespace {

using namespace std::chrono_literals;

std::atomic<unsigned> forks = 0;
std::mutex mutex;

std::atomic<unsigned> shielded_threads = 0, waiting_forks = 0;
thread_local unsigned own_shields = 0;

// The limit is for a shielded thread that is stuck, as in reading certificates from a dead mount.
void drain_shields() {
  ++waiting_forks;
  const unsigned own = own_shields++ > 0 ? 1 : 0;
  const auto end = std::chrono::steady_clock::now() + 10s;
  while (shielded_threads > own && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(50us);
  }
}

void before_fork() {
  drain_shields();
  mutex.lock();
}

void resume_parent() {
  mutex.unlock();
  --own_shields;
  --waiting_forks;
}

void enter_child() {
  ++forks;
  mutex.unlock();
  shielded_threads = --own_shields > 0 ? 1 : 0;
  waiting_forks = 0;
}

// At load time, because a fork can interrupt the initialisation of a local static.
[[maybe_unused]] const int registered = pthread_atfork(before_fork, resume_parent, enter_child);

}  // namespace

// Forks are counted because getpid() is a system call, and a process id can be reused.
unsigned ForkGuard::count_forks() { return forks.load(std::memory_order_relaxed); }

std::unique_lock<std::mutex> lock_against_fork() { return std::unique_lock(mutex); }

ForkShield::ForkShield() {
  if (own_shields++ > 0) return;
  for (++shielded_threads; waiting_forks > 0; ++shielded_threads) {
    --shielded_threads;
    while (waiting_forks > 0) std::this_thread::sleep_for(200us);
  }
}

ForkShield::~ForkShield() {
  if (--own_shields == 0) --shielded_threads;
}

void close_fork_shields() { drain_shields(); }

void after_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

}  // namespace mdsio
