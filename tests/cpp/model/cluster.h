// Makes the folder of a Disk look like an NFS mount on several hosts, by way of the linker's
// --wrap. One at a time may exist. Thread-safe.
//
// - A kernel lock holds on its own host only, as with the option `nolock`.
// - There are no unnamed files, and no RENAME_NOREPLACE.
// - A host remembers which file a name led to, its attributes, or that it was missing. It forgets
//   that only when it opens, lists or changes the folder itself. Real caches also expire.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/file.h"

namespace mdsio::test {

class Cluster {
 public:
  static constexpr unsigned kHosts = 3;

  explicit Cluster(const std::filesystem::path& root);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// Makes all calls from now on those of `host`, or else of the server.
  void run_on(std::optional<unsigned> host);
  /// Empties all caches.
  void restart();

  // The rest is for the wrappers.

  /// Null unless a host is running and `path` is on the mount.
  static Cluster* of(const std::filesystem::path& path);
  static std::optional<unsigned> running_host();

  struct Name {
    std::optional<File> file;  ///< Nothing if it was missing.
    struct stat status{};
  };
  /// What the running host believes of `path`. Null for a folder.
  std::shared_ptr<const Name> look_up(const std::filesystem::path& path);
  void revalidate(const std::filesystem::path& folder);

 private:
  using Folder = std::map<std::string, std::shared_ptr<const Name>>;

  const std::filesystem::path root_;
  std::mutex mutex_;
  std::optional<unsigned> host_;
  std::map<std::pair<unsigned, std::filesystem::path>, Folder> caches_;
};

/// For the wrapper of a call that changes the folder of `path`.
void note_change(const std::filesystem::path& path);

}  // namespace mdsio::test
