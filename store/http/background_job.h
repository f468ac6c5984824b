// Drives a procedure on the event loop, so that no thread waits for it.
#pragma once

#include "store/http/procedure.h"

namespace mdsio::net {

/// What a BackgroundJob does. It is used by one thread at a time, and not after cancel().
class StepSource {
 public:
  virtual ~StepSource() = default;
  /// As Procedure::next(), but throws the procedure's error at the end.
  virtual const Step* next() = 0;
  /// The last call. `error` is what next() or a step threw, or null. It must not throw.
  virtual void on_done(std::exception_ptr error) = 0;
};

class BackgroundJob {
 public:
  /// Does the steps of `source` on the event loop, and those that may block on a few threads that
  /// all jobs share. Throws Error if the loop cannot be started.
  static std::shared_ptr<BackgroundJob> start(StepSource& source);
  virtual ~BackgroundJob() = default;
  /// Thread-safe. Waits only while the source, or a step's receiver or work, is running.
  virtual void cancel() = 0;
};

}  // namespace mdsio::net
