// Locks on bytes of the cache's files. They belong to an open file, so they hold between threads
// as between processes, and end with the process however it ends.
#pragma once

#include <cstdint>

#include <mdsio/error.h>

#include "reader/cache/cache_folder.h"

namespace mdsio {

enum class LockKind { kShared, kExclusive };

/// Locks one byte. False if it is taken.
bool try_lock_byte(const File& file, LockKind kind, std::uint64_t byte);
/// Whether another open file has a lock on that byte.
bool is_locked_elsewhere(const File& file, std::uint64_t byte);

/// A small file, locked for this object's life, even if a forked child has the descriptor too.
///
/// A holder that has been stopped must not hold up the others. So if the file has not changed for
/// some seconds, a waiter replaces it by a copy. What the old holder then writes is lost.
class LockedFile : public File {
 public:
  /// Waits for the lock. Throws StoreError.
  explicit LockedFile(const std::filesystem::path& path);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile();

  /// Shows those who wait that the holder is at work.
  void touch() const;
};

}  // namespace mdsio
