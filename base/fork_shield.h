// Keeps a fork from happening while another thread is inside a library that takes locks and has no
// guard of its own: OpenSSL, libcurl, and the C library's calendar. The child would find such a
// lock taken for ever. Thread-safe.
#pragma once

namespace mdsio {

/// While one lives, forks wait; while a fork waits, new ones do. They may be nested. Hold one only
/// around work that does not wait, and make none under lock_against_fork().
class ForkShield {
 public:
  ForkShield();
  ForkShield(const ForkShield&) = delete;
  ForkShield& operator=(const ForkShield&) = delete;
  ~ForkShield();
};

/// Stops all other threads at their next ForkShield for good. For a process that is exiting, in
/// which those libraries may be about to free their state.
void close_fork_shields();

}  // namespace mdsio
