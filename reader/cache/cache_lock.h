// Locks on bytes of the cache's files. They belong to an open file, so they hold between threads
// as between processes, and end with the process however it ends.
#pragma once

#include <chrono>
#include <cstdint>

#include <mdsio/error.h>

#include "base/file.h"

namespace mdsio {

/// The cache cannot take a piece: its disk is full, it cannot be written, or a process that has
/// stopped holds its lock. The piece can still be used without it.
class CacheError : public StoreError {
 public:
  using StoreError::StoreError;
};

enum class LockKind { kShared, kExclusive };

/// Locks one byte. False if it is taken.
bool try_lock_byte(const File& file, LockKind kind, std::uint64_t byte);
/// Whether another open file has a lock on that byte.
bool is_locked_elsewhere(const File& file, std::uint64_t byte);

/// An open file whose locks end with it, even if a forked child has the descriptor too.
class LockingFile : public File {
 public:
  explicit LockingFile(File file) : File(std::move(file)) {}
  LockingFile(const LockingFile&) = delete;
  LockingFile& operator=(const LockingFile&) = delete;
  ~LockingFile();

  /// Waits for an exclusive lock on one byte. Throws CacheError after `timeout`.
  void lock(std::uint64_t byte, std::chrono::milliseconds timeout) const;
};

}  // namespace mdsio
