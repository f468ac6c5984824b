// Stands between the real local store and the file system, by way of the linker's --wrap. It notes
// what each fsync made durable, so that a power cut can drop the rest. One at a time may exist.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include "base/file.h"

namespace mdsio::test {

enum class DiskFault {
  kPowerCut,  ///< The process ends, and what was not synced may be lost.
  kKill,      ///< The process ends.
  kError,     ///< One call fails.
  kFull,      ///< A write is cut short, and all later ones fail.
};

class Disk {
 public:
  /// The bytes of each file, by its path.
  using Image = std::map<std::filesystem::path, std::string>;

  /// Watches the empty folder `root`.
  Disk(const std::filesystem::path& root, unsigned seed);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  /// Strikes at the call that follows `calls` others, counting those that change the disk.
  void arm(DiskFault fault, unsigned calls);
  /// Runs `work` to its end, once, before the call that follows `calls` others. Null takes it back.
  void interpose(std::function<void()> work, unsigned calls = 0);
  /// Ends the fault, as a restart would. Returns whether it struck.
  bool recover();
  /// Whether the process has ended, so that nobody hears what its calls return.
  bool dead();
  void cut_power();

  Image image() const;
  /// Makes `image` all that is on the disk, durably.
  void restore(const Image& image);

  /// For the wrappers: the errno with which a call on `path` is to fail, or 0.
  int intercept(const std::filesystem::path& path, bool writes);
  void note_sync(int fd, const std::filesystem::path& path);

 private:
  // Held open, so that its number is not given to another file.
  struct Inode {
    File file;
    std::string synced;
  };
  // A null entry is a folder.
  using Entries = std::map<std::string, std::shared_ptr<Inode>>;

  std::shared_ptr<Inode> inode(const std::filesystem::path& path);
  Entries entries(const std::filesystem::path& folder);
  void add_survivors(const std::filesystem::path& folder, bool lucky, Image& image);
  Image survivors();

  std::filesystem::path root_;
  std::mt19937 random_;
  std::mutex mutex_;
  std::map<ino_t, std::shared_ptr<Inode>> inodes_;
  std::map<std::filesystem::path, Entries> synced_folders_;
  std::optional<DiskFault> fault_;
  unsigned countdown_ = 0;
  bool struck_ = false;
  Image after_cut_;
  std::function<void()> interposed_;
  unsigned calls_before_interposed_ = 0;
};

}  // namespace mdsio::test
