#include "base/wait.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <mdsio/error.h>

namespace mdsio {
namespace {

HostHooks host;
thread_local std::stop_token current_token;

}  // namespace

void set_host_hooks(HostHooks hooks) { host = hooks; }

void blocking(const std::function<void()>& work) {
  if (host.unlocked != nullptr) {
    host.unlocked(work);
  } else {
    work();
  }
}

StopScope::StopScope(std::stop_token token)
    : outer_(std::exchange(current_token, std::move(token))) {}

StopScope::~StopScope() { current_token = std::move(outer_); }

void check_interrupt() {
  if (current_token.stop_requested()) throw Interrupted("the work was cancelled");
  if (host.poll != nullptr) host.poll();
}

void sleep_interruptibly(std::chrono::milliseconds duration) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + duration;
  do {
    check_interrupt();
    std::this_thread::sleep_until(std::min(end, Clock::now() + kPollInterval));
  } while (Clock::now() < end);
}

}  // namespace mdsio
