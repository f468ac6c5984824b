#include "base/fork.h"

#include <pthread.h>

namespace mdsio {
namespace {

std::atomic<unsigned> forks = 0;

// At load time, because a fork can interrupt the initialisation of a local static.
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

// Forks are counted because getpid() is a system call, and a process id can be reused.
unsigned ForkGuard::count_forks() { return forks.load(std::memory_order_relaxed); }

}  // namespace mdsio
