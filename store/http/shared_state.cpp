#include "store/http/shared_state.h"

#include <pthread.h>

namespace mdsio::net {
namespace {

std::mutex mutex;

void lock() { mutex.lock(); }
void unlock() { mutex.unlock(); }

[[maybe_unused]] const int registered = pthread_atfork(lock, unlock, unlock);

}  // namespace

std::unique_lock<std::mutex> lock_shared_state() { return std::unique_lock(mutex); }

}  // namespace mdsio::net
