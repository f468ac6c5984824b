// Lets a command clean up when a signal stops it. Only one call may be active at a time.
#pragma once

#include <functional>

namespace mdsio::cli {

/// Runs `work`. SIGINT, SIGTERM or SIGHUP interrupts it, and ends the process once its destructors
/// have run. The same signal again ends it at once.
void unwind_on_signal(const std::function<void()>& work);

}  // namespace mdsio::cli
