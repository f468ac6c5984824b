// Waits that can be interrupted: by stopping a TaskGroup, or by Ctrl-C in a host language such as
// Python. Every long wait in the library uses these functions. Thread-safe.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>

namespace mdsio {

/// Callbacks into the host language. Set them once, before any other call.
struct HostHooks {
  /// Called periodically during a wait, on any thread. Throws to end the wait.
  void (*poll)() = nullptr;
  /// Runs `work`, with the host's global lock released if this thread holds it.
  void (*unlocked)(const std::function<void()>& work) = nullptr;
};
void set_host_hooks(HostHooks hooks);

/// Runs `work`, which may block, with the host's global lock released. Use it for a rare slow step
/// inside a call that is usually too quick to be worth releasing the lock.
void blocking(const std::function<void()>& work);

/// While it lives, a stop request on `token` interrupts this thread's waits.
class StopScope {
 public:
  explicit StopScope(std::stop_token token);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

 private:
  std::stop_token outer_;
};

/// Throws Interrupted if this thread's work was cancelled, or what the host's poll throws.
/// Call it with no mutex held.
void check_interrupt();

inline constexpr std::chrono::milliseconds kPollInterval{50};

void sleep_interruptibly(std::chrono::milliseconds duration);

/// Waits until `ready()`. If it throws, `lock` is not held.
template <class Predicate>
void wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        Predicate ready) {
  while (!changed.wait_for(lock, kPollInterval, ready)) {
    lock.unlock();
    check_interrupt();
    lock.lock();
  }
}

}  // namespace mdsio
