#include "reader/cache/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include <mdsio/warning.h>

#include "base/platform.h"
#include "base/text.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// A release that changes anything in this folder gives it another name.
constexpr std::string_view kFolderName = "mdsio-cache-v2";
constexpr mode_t kShared = S_ISGID | S_IWGRP;

fs::path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// As `chmod g+ws` leaves a folder.
bool is_shared(const fs::path& folder) {
  struct stat status{};
  return ::stat(folder.c_str(), &status) == 0 && (status.st_mode & kShared) == kShared;
}

bool is_somebody_elses(const fs::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && status.st_uid != ::geteuid();
}

bool can_write(const fs::path& path) { return ::access(nearest_existing(path).c_str(), W_OK) == 0; }

// Nothing if other users have the place.
std::optional<fs::path> folder_in(const fs::path& base) {
  fs::path plain = base / kFolderName;
  const fs::path own = base / cat(kFolderName, '-', ::geteuid());
  if (is_shared(base) && can_write(plain)) return plain;
  std::error_code ignored;
  const fs::path nearest = nearest_existing(base);
  const bool is_foreign = is_somebody_elses(fs::canonical(nearest, ignored));
  if (is_foreign && !can_write(own)) return std::nullopt;
  if (!(is_foreign && nearest == base) && !is_somebody_elses(plain)) return plain;
  return is_somebody_elses(own) ? std::nullopt : std::optional(own);
}

fs::path default_folder() {
  fs::path base = from_environment("XDG_CACHE_HOME");
  if (const fs::path home = from_environment("HOME"); base.empty() && !home.empty())
    base = home / ".cache";
  if (!base.empty()) base = fs::absolute(base);
  const auto at_home = base.empty() ? std::nullopt : folder_in(base);
  // A home on the network is slow, has a quota, and has its files evicted by other hosts.
  if (at_home && mount_kind(nearest_existing(base).c_str()) == MountKind::kLocal) return *at_home;
  if (const auto on_disk = folder_in("/var/tmp"); on_disk && can_write(*on_disk)) return *on_disk;
  // The last cannot be made, so reading goes on in memory, with a warning.
  return at_home.value_or(fs::path("/dev/null") / kFolderName);
}

// The cache may hold data that other users must not read, or that they must be able to evict.
void make_folder_in_cache(const fs::path& folder) {
  if (::access(folder.c_str(), F_OK) == 0) return;
  make_folder_in_cache(folder.parent_path());
  const bool is_top = folder.filename().native().starts_with(kFolderName);
  if (::mkdir(folder.c_str(), is_top ? 0700 : 0777) != 0) {
    if (errno == EEXIST) return;
    throw_system_error(errno, folder, "create");
  }
  if (is_shared(folder.parent_path())) ::chmod(folder.c_str(), S_ISGID | 0770);
}

}  // namespace

fs::path choose_cache_folder(const fs::path& local) {
  static std::atomic_flag has_warned;
  for (const fs::path& base : {local, from_environment("MDSIO_CACHE")}) {
    if (base.empty() || ::access((base / "index.json").c_str(), F_OK) == 0) continue;
    if (const auto folder = folder_in(fs::absolute(base))) return *folder;
    if (has_warned.test_and_set()) continue;
    warn(cat(printable(base.native()),
             " belongs to another user, so the cache goes to the next place. ",
             "`chmod g+ws` on an empty folder lets its group share a cache there"));
  }
  return default_folder();
}

File create_in_cache(const fs::path& path, int flags) {
  flags |= O_NOFOLLOW | O_NONBLOCK;
  if ((flags & O_EXCL) == 0) {
    if (auto file = File::open_if_exists(path, flags)) return std::move(*file);
  }
  make_folder_in_cache(path.parent_path());
  File file(path, flags | O_CREAT);
  if (is_shared(path.parent_path())) ::fchmod(file.fd(), 0660);
  return file;
}

}  // namespace mdsio
