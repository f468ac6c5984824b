// Reads from a Store without waiting. Thread-safe.
//
// For the HTTP stores, the process's event loop does the work, so any number of reads take no
// thread. Any other Store is read by a few threads that all such reads share.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <mdsio/store.h>

namespace mdsio {

/// A request in progress. The destructor cancels it: once that returns, none of its callbacks is
/// running or will run. So it must not be destroyed by one of its own callbacks, or under a lock
/// that they take. In the child of a fork the destructor does nothing.
class PendingRequest {
 public:
  virtual ~PendingRequest() = default;
};

/// These run on another thread, one at a time, never within start_read(). They must not wait.
struct ReadCallbacks {
  /// Gets what stat() would say of the object that the bytes come from, before the first of them.
  /// Not called by a store that does not tell this with a read.
  std::function<void(const ObjectInfo&)> on_object;
  /// As for Store::read(). If it throws, the read ends with that error.
  Store::ReadSink on_bytes;
  /// The last call. `error` is null, or what Store::read() would have thrown.
  std::function<void(std::exception_ptr error)> on_done;
};

/// Store::read(), with the same retries, time-outs and errors.
/// Throws Error itself only if the system has no thread or descriptor left for it.
std::unique_ptr<PendingRequest> start_read(const std::shared_ptr<Store>& store, std::string key,
                                           Range range, ReadCallbacks callbacks);

using StatCallback = std::function<void(std::optional<ObjectInfo>, std::exception_ptr error)>;

/// Store::stat(). `on_done` runs as the callbacks of a read do.
std::unique_ptr<PendingRequest> start_stat(const std::shared_ptr<Store>& store, std::string key,
                                           StatCallback on_done);

}  // namespace mdsio
