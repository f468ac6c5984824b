// The guard against fork.
//
// The child of a fork has a copy of every object but only one thread. Mutexes may stay locked for
// ever, and sockets are shared with the parent. So a child never uses or destroys such state: it
// leaks its copy, and makes its own where it needs one. Thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

namespace mdsio {

/// Remembers the process in which it was made.
class ForkGuard {
 public:
  /// Whether this process is a descendant of that one.
  bool is_inherited() const { return forks_ != count_forks(); }

 private:
  static unsigned count_forks();

  unsigned forks_ = count_forks();
};

/// Locks the one mutex for small shared state that the child of a fork keeps using. A fork waits
/// for it, so the child finds it unlocked and the state consistent. Hold it only to copy values:
/// never across I/O, a callback or a wait.
[[nodiscard]] std::unique_lock<std::mutex> lock_against_fork();

/// Has every later fork call `handler` in the child.
void after_fork_in_child(void (*handler)());

/// Owns a T that belongs to one process. In the child of a fork it is empty.
template <class T>
class ProcessLocal {
 public:
  constexpr ProcessLocal() = default;
  ProcessLocal(const ProcessLocal&) = delete;
  ProcessLocal& operator=(const ProcessLocal&) = delete;
  ~ProcessLocal() { reset(); }

  /// This process's T, or null.
  T* get() const {
    Held* held = held_.load();
    return held != nullptr && !held->guard.is_inherited() ? &held->value : nullptr;
  }
  /// Whether a parent had made a T, and this process has not.
  bool is_inherited() const { return held_.load() != nullptr && get() == nullptr; }

  /// This process's T, made from `arguments` if there is none. Threads that race all get the same.
  template <class... Arguments>
  T& get_or_create(Arguments&&... arguments) {
    Held* known = held_.load();
    if (known != nullptr && !known->guard.is_inherited()) return known->value;
    std::unique_ptr<Held> fresh(new Held{{}, T(std::forward<Arguments>(arguments)...)});
    if (held_.compare_exchange_strong(known, fresh.get())) known = fresh.release();
    return known->value;
  }

  /// Destroys this process's T. No other thread may be using it.
  void reset() {
    const Held* held = held_.exchange(nullptr);
    if (held != nullptr && !held->guard.is_inherited()) delete held;
  }

 private:
  struct Held {
    ForkGuard guard;
    T value;
  };

  std::atomic<Held*> held_ = nullptr;
};

/// The one T of this process, made at first use. It is never destroyed, so threads that are still
/// running when the process exits can go on using it.
template <class T>
T& process_singleton() {
  static constinit union Leaked {
    ProcessLocal<T> local{};
    ~Leaked() {}
  } leaked;
  return leaked.local.get_or_create();
}

}  // namespace mdsio
