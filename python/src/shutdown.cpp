#include "python/src/shutdown.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/fork.h"
#include "base/fork_shield.h"

namespace mdsio::python {
namespace {

std::atomic<bool> has_begun_to_exit = false, is_closed = false;
std::atomic<unsigned> library_threads_inside = 0;

// Not inline: within a destructor, the compiler may leave the handler out.
[[gnu::noinline]] void restore_thread(PyThreadState* state) {
  in_python([&] { PyEval_RestoreThread(state); });
}

void close_to_library_threads() {
  using namespace std::chrono_literals;
  is_closed = true;
  const ReleasedGil released;
  const auto end = std::chrono::steady_clock::now() + 10s;
  while (library_threads_inside > 0 && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

void stop_for_good() {
  for (;;) ::pause();
}

GilIfAlive::GilIfAlive() : is_library_thread_(PyGILState_GetThisThreadState() == nullptr) {
  if (is_library_thread_) ++library_threads_inside;
  is_held_ = nb::is_alive() && !(is_library_thread_ && is_closed);
  if (is_held_) state_ = in_python(PyGILState_Ensure);
}

GilIfAlive::~GilIfAlive() {
  if (is_held_) PyGILState_Release(state_);
  if (is_library_thread_) --library_threads_inside;
}

ReleasedGil::~ReleasedGil() { restore_thread(state_); }

void prepare_for_shutdown() {
  // The program's own exit handlers may still need callbacks. Python frees the handlers' arguments
  // after it has run all of them, and just before it begins to finalise.
  const nb::capsule after_all(&is_closed, [](void*) noexcept {
    if (has_begun_to_exit) close_to_library_threads();
  });
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle) { has_begun_to_exit = true; }), after_all);
  // If Python's own modules have started OpenSSL, it frees its state when the process exits.
  Py_AtExit(close_fork_shields);
  after_fork_in_child([] { library_threads_inside = 0; });
}

}  // namespace mdsio::python
