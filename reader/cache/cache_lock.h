// Locks on bytes of the cache's files. They belong to an open file, so they hold between threads
// as between processes, and end with the process however it ends.
#pragma once

#include <chrono>
#include <cstdint>

#include <mdsio/error.h>

#include "base/file.h"

namespace mdsio {

/// The cache cannot be used for a shard: its disk is full, its file was removed, or the process
/// that fills it has stopped. The shard can still be read without it.
class CacheError : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Runs `work` on the cache's files, and turns its StoreErrors into CacheErrors.
template <class Work>
auto in_cache(Work work) {
  try {
    return work();
  } catch (const StoreError& error) {
    throw CacheError(error.what());
  }
}

/// How long to wait for another process that holds a lock and shows no progress.
inline constexpr std::chrono::seconds kLockTimeout{120};

enum class LockKind { kShared, kExclusive };

/// Locks `count` bytes from `first`, or all from there if `count` is 0. False if they are taken.
bool try_lock_bytes(const File& file, LockKind kind, std::uint64_t first, std::uint64_t count);

/// An open file whose locks end with it, even if a forked child has the descriptor too.
class LockingFile : public File {
 public:
  explicit LockingFile(File file) : File(std::move(file)) {}
  LockingFile(const LockingFile&) = delete;
  LockingFile& operator=(const LockingFile&) = delete;
  ~LockingFile();

  /// Waits for an exclusive lock on one byte. Throws CacheError after kLockTimeout.
  void lock(std::uint64_t byte) const;
};

}  // namespace mdsio
