#include "python/src/host.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <atomic>
#include <chrono>

#include <mdsio/warning.h>

#include "base/fork.h"
#include "base/text.h"
#include "base/wait.h"
#include "store/remote/sdk.h"

namespace mdsio::python {
namespace {

// Only the main thread runs signal handlers.
std::atomic<unsigned long> main_thread;
// The exception that a signal handler raised. It is kept while an Interrupted unwinds the C++
// stack.
PyObject* pending_exception = nullptr;

void poll_signals() {
  if (PyThread_get_thread_ident() != main_thread) return;
  // Taking the GIL can mean a wait of 5 ms where another thread is busy.
  static std::chrono::steady_clock::time_point next_poll;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll) return;
  next_poll = now + kPollInterval / 2;
  const GilIfAlive gil;
  if (!gil || PyErr_CheckSignals() == 0) return;
  Py_XSETREF(pending_exception, nb::python_error().value().inc_ref().ptr());
  throw Interrupted("the work was interrupted");
}

void run_unlocked(const std::function<void()>& work) {
  // While Python finalises, PyGILState_Check() says yes to every thread.
  if (!nb::is_alive() || PyGILState_GetThisThreadState() == nullptr || PyGILState_Check() == 0) {
    return work();
  }
  const ReleasedGil released;
  work();
}

// A message can quote a path that is not UTF-8.
nb::object to_text(std::string_view message) {
  return nb::steal(PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()),
                                        "backslashreplace"));
}

void warn_in_python(const std::string& message) {
  const GilIfAlive gil;
  if (!gil) return;
  try {
    in_python([&] { nb::module_::import_("warnings").attr("warn")(to_text(message)); });
  } catch (nb::python_error& error) {
    if (!gil.is_library_thread()) throw;  // A filter has made warnings errors.
    error.discard_as_unraisable("mdsio");
  }
}

template <class E>
bool is(const Error& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

const char* class_name(const Error& error) {
  if (is<InvalidValue>(error)) return "InvalidValue";
  if (is<OutOfRange>(error)) return "OutOfRange";
  if (is<InvalidArgument>(error)) return "InvalidArgument";
  if (is<CorruptData>(error)) return "CorruptData";
  if (is<Conflict>(error)) return "Conflict";
  if (is<NotFound>(error)) return "NotFound";
  if (is<AlreadyExists>(error)) return "AlreadyExists";
  if (is<AccessDenied>(error)) return "AccessDenied";
  if (is<UnknownOutcome>(error)) return "UnknownOutcome";
  return is<StoreError>(error) ? "StoreError" : "Error";
}

void translate(const std::exception_ptr& exception, void* errors) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    if (is<Interrupted>(error) && pending_exception != nullptr) {
      const nb::object raised = nb::steal(std::exchange(pending_exception, nullptr));
      PyErr_SetObject(raised.type().ptr(), raised.ptr());
    } else {
      PyErr_SetObject(nb::getattr(static_cast<PyObject*>(errors), class_name(error)).ptr(),
                      to_text(error.what()).ptr());
    }
  }
}

}  // namespace

std::shared_ptr<nb::object> share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            if (const GilIfAlive gil; gil) held->reset();
            held->release();
            delete held;
          }};
}

void call_python(std::string_view what, const std::function<void()>& work) {
  const GilIfAlive gil;
  if (!gil) throw Interrupted("Python is shutting down");
  try {
    in_python(work);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      Py_XSETREF(pending_exception, error.value().inc_ref().ptr());
      throw Interrupted("the work was interrupted");
    }
    throw Error(cat(what, " raised ", nb::repr(error.value()).c_str()));
  }
}

std::string to_location(nb::handle text) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> to_locations(const nb::list& texts) {
  std::vector<std::string> locations;
  for (const nb::handle text : texts) locations.push_back(to_location(text));
  return locations;
}

StorageOptions storage_options(nb::handle options) {
  StorageOptions result;
  if (options.is_none()) return result;
  for (const auto [key, value] : nb::cast<nb::dict>(options)) {
    if (nb::isinstance<nb::str>(value)) {
      result.settings[nb::cast<std::string>(key)] = nb::cast<std::string>(value);
      continue;
    }
    result.credentials = [callback = share(nb::borrow(value))] {
      Settings settings;
      try {
        call_python("the credentials callback",
                    [&] { settings = nb::cast<Settings>((*callback)()); });
      } catch (const Interrupted&) {
        throw;
      } catch (const Error& error) {
        throw AccessDenied(error.what());
      }
      return settings;
    };
  }
  return result;
}

void bind_host(nb::module_& /*module*/) {
  // A daemon thread or a forked worker may legitimately exit with objects alive.
  nb::set_leak_warnings(false);
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  after_fork_in_child([] { main_thread = PyThread_get_thread_ident(); });
  prepare_for_shutdown();
  set_host_hooks({.poll = poll_signals, .unlocked = run_unlocked});
  set_warning_handler(warn_in_python);
  net::set_sdk_command(
      to_locations(nb::cast<nb::list>(nb::module_::import_("mdsio._sdks").attr("command")())));
  nb::register_exception_translator(translate,
                                    nb::module_::import_("mdsio.errors").release().ptr());
}

}  // namespace mdsio::python
