// One mutex for the little state that remote stores share between threads.
#pragma once

#include <mutex>

namespace mdsio::net {

/// A fork waits for this lock, so the child finds it free and the state whole.
/// Hold it only to copy values: never across I/O, a callback or a wait.
[[nodiscard]] std::unique_lock<std::mutex> lock_shared_state();

}  // namespace mdsio::net
