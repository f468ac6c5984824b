#include "cli/signals.h"

#include <array>
#include <atomic>
#include <csignal>

#include <mdsio/error.h>

#include "base/executor.h"
#include "base/wait.h"

namespace mdsio::cli {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
std::atomic<int> caught = 0;

class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction hold{};
    hold.sa_handler = [](int number) { caught = number; };
    hold.sa_flags = SA_RESTART | SA_RESETHAND;
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &hold, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
    if (const int number = caught.exchange(0)) std::raise(number);
  }

 private:
  std::array<struct sigaction, kSignals.size()> before_{};
};

}  // namespace

void unwind_on_signal(const std::function<void()>& work) {
  const DeferredSignals deferred;
  std::stop_source stop;
  // request_stop() is not async-signal-safe, so a task polls for the signal.
  TaskGroup watcher(1);
  watcher.post([&] {
    try {
      while (caught == 0) sleep_interruptibly(kPollInterval);
      stop.request_stop();
    } catch (const Interrupted&) {
      // Ignored: the work has ended.
    }
  });
  const StopScope scope(stop.get_token());
  work();
}

}  // namespace mdsio::cli
