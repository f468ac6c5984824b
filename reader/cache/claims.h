// Lets the processes that share a cache agree on which of them fetches a piece.
//
// A claim is a lock on one byte of the file "claims", and ends with its process. It only saves
// work: nothing goes wrong if two processes fetch the same piece. So where locks fail, or their
// holder has stopped, every claim is granted. Thread-safe.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/file.h"
#include "reader/cache/cache_key.h"

namespace mdsio {

class Claims {
 public:
  /// This process's one object for `folder`. Closing a second descriptor would end its locks.
  static std::shared_ptr<Claims> in(const std::filesystem::path& folder);
  explicit Claims(const std::filesystem::path& folder);

  /// False if another process has it. `waited` is how long the caller has found it taken, and
  /// `patience` how long a running process may need for it.
  bool try_take(const CacheKey& key, std::chrono::nanoseconds waited = {},
                std::chrono::seconds patience = {});
  void release(const CacheKey& key);

  /// Moves or removes this process's mark in `epoch`. Marks are shared locks, in the same file.
  void mark(std::uint64_t epoch, std::optional<std::uint64_t> position);
  /// The mark of some other process, from `begin` up to `end`.
  std::optional<std::uint64_t> find_mark(std::uint64_t epoch, std::uint64_t begin,
                                         std::uint64_t end);

 private:
  std::optional<File> file_;
  std::mutex mutex_;
  std::map<pid_t, std::chrono::steady_clock::time_point> ignored_until_;
};

}  // namespace mdsio
