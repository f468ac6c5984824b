// Makes the replacement of a file conditional among all hosts that share its file system.
//
// Kernel locks cannot do that: on NFS with `nolock`, Lustre with `localflock` and most FUSE mounts
// they succeed but hold on one host only. This lock needs only an atomic rename.
//
// The lock is the folder `.<name>.lock`, and its holder is the one file in that folder.
//   1. Make a folder with a random name, with an empty file in it.
//   2. Rename the folder to the lock's name. That fails while another holder's file is there.
//   3. Write the new contents to the file, and rename it over the target. This also unlocks.
// To take the lock from a holder that died or was stopped, remove its file. Its step 3 then fails,
// so a time-out that is too short costs a retry and never a commit.
#pragma once

#include <filesystem>
#include <optional>

#include <mdsio/buffer.h>

#include "base/file.h"

namespace mdsio {

/// For one thread. Errors are StoreErrors.
class CommitLock {
 public:
  /// Waits until the lock for `target` is free, or its holder has had it for too long.
  explicit CommitLock(std::filesystem::path target);
  CommitLock(const CommitLock&) = delete;
  CommitLock& operator=(const CommitLock&) = delete;
  ~CommitLock();

  /// Replaces the target durably. False, with nothing changed, if another writer took the lock.
  bool replace(Bytes data) const;

 private:
  bool flock_folder() const;
  void set_old_release_fence(bool is_needed) const;
  void acquire(const std::filesystem::path& staging) const;
  void release() const;

  const std::filesystem::path target_, lock_, holder_;
  const File folder_;
};

/// Whether `name` is that of a lock's folder, before or after step 2. A killed process leaves one.
bool is_lock_folder(std::string_view name);

/// Throws the StoreError for a file system on which the lock would not hold.
[[noreturn]] void refuse_without_atomic_rename(const std::filesystem::path& folder);

}  // namespace mdsio
