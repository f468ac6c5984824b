// Lets the interpreter exit while other threads are inside the library.
//
// Once Python has begun to finalise, it ends every other thread that asks for the GIL by unwinding
// its stack. That aborts the process at the first destructor or `catch (...)` on the way. So a
// daemon thread is instead stopped for good where it meets that, as Python itself does from 3.14
// on. The library's own threads, for which destructors may wait, keep away from Python by then.
#pragma once

#include <cxxabi.h>

#include "python/src/bindings.h"

namespace mdsio::python {

[[noreturn]] void stop_for_good();

/// Runs `work`, which takes the GIL or runs Python code that may release it.
template <class Work>
decltype(auto) in_python(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    stop_for_good();
  }
}

/// Holds the GIL, on any thread, unless it is too late for that.
class GilIfAlive {
 public:
  GilIfAlive();
  GilIfAlive(const GilIfAlive&) = delete;
  GilIfAlive& operator=(const GilIfAlive&) = delete;
  ~GilIfAlive();

  explicit operator bool() const { return is_held_; }
  /// Whether the thread is one of the library's, and so has no Python caller.
  bool is_library_thread() const { return is_library_thread_; }

 private:
  const bool is_library_thread_;
  bool is_held_ = false;
  PyGILState_STATE state_{};
};

/// Releases the GIL, which this thread must hold.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// Call it once, when the module is imported.
void prepare_for_shutdown();

}  // namespace mdsio::python
