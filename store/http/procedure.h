// A Procedure is a coroutine that decides what to send, but never waits: it stops at each Step and
// leaves that to whoever drives it. So retries, redirects and resumption are written once, for
// run(), which waits on the caller's thread, and for store/async_read.h, which takes no thread.
//
// Await a procedure in the statement that calls it, so that its reference parameters stay valid.
// Give that statement no lambda or braced temporary, which g++ 12 destroys twice. Not thread-safe.
#pragma once

#include <coroutine>
#include <utility>
#include <variant>

#include "store/http/transfer.h"

namespace mdsio::net {

/// What a procedure waits for. If a step throws, the driver destroys the procedure.
struct Step {
  /// One transfer. The driver sets `result`.
  struct Send {
    const Request& request;
    const Route& route;
    Milliseconds stall_timeout;
    Receiver* receiver;
    TransferResult& result;
  };
  using Sleep = Milliseconds;
  /// Work that may block, and so must stay off the event loop.
  using Work = std::function<void()>;

  std::variant<Send, Sleep, Work> what;

  bool await_ready() const { return false; }
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> waiting) const {
    *waiting.promise().position = {this, waiting};
  }
  void await_resume() const {}

  /// Does the step on this thread.
  void run() const;
};

/// Where a procedure, with those that it has called, has stopped.
struct ProcedurePosition {
  const Step* step = nullptr;
  std::coroutine_handle<> innermost;
};

template <class T>
class [[nodiscard]] Procedure {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ReturnToCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle ended) const noexcept {
      return ended.promise().caller;
    }
  };

  struct promise_type {
    Procedure get_return_object() { return Procedure(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() const { return {}; }
    ReturnToCaller final_suspend() const noexcept { return {}; }
    void return_value(T result) { value.emplace(std::move(result)); }
    void unhandled_exception() { error = std::current_exception(); }

    std::optional<T> value;
    std::exception_ptr error;
    std::coroutine_handle<> caller = std::noop_coroutine();
    ProcedurePosition own_position{nullptr, Handle::from_promise(*this)};
    ProcedurePosition* position = &own_position;  // That of the outermost procedure.

    // Not an aggregate, which would be initialised from the coroutine's arguments.
    promise_type() {}  // NOLINT(modernize-use-equals-default)
  };

  Procedure(Procedure&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Procedure() {
    if (handle_) handle_.destroy();
  }

  /// Goes on to the next step, which must be done before the next call. Null at the end.
  const Step* next() {
    ProcedurePosition& position = *handle_.promise().position;
    position.step = nullptr;
    position.innermost.resume();
    return position.step;
  }
  /// After the end: what the procedure returned or threw.
  T result() {
    promise_type& promise = handle_.promise();
    if (promise.error) std::rethrow_exception(promise.error);
    return std::move(promise.value).value();
  }
  /// Does all steps on this thread.
  T run() && {
    while (const Step* step = next()) step->run();
    return result();
  }

  bool await_ready() const { return false; }
  template <class Promise>
  Handle await_suspend(std::coroutine_handle<Promise> caller) {
    handle_.promise().caller = caller;
    handle_.promise().position = caller.promise().position;
    return handle_;
  }
  T await_resume() { return result(); }

 private:
  explicit Procedure(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace mdsio::net
