#include "base/platform.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/text.h"

namespace mdsio {

int open_unnamed(const char* folder) {
  static const bool can_link = ::access("/proc/self/fd", X_OK) == 0;
  return can_link ? ::open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
}

int link_unnamed(int fd, const char* path) {
  return ::linkat(AT_FDCWD, cat("/proc/self/fd/", fd).c_str(), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

// Some file systems lack RENAME_NOREPLACE, and others lack hard links.
int rename_if_absent(const char* from, const char* to) {
  if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP ? ::link(from, to) : -1;
}

void start_writeback(int fd, std::uint64_t offset, std::uint64_t length) {
  ::sync_file_range(fd, offset, length, SYNC_FILE_RANGE_WRITE);
}

bool enable_direct_io(int fd) {
  struct statfs disk{};
  return ::fstatfs(fd, &disk) == 0 &&
         (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_SUPER_MAGIC) &&
         ::fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

int disable_direct_io(int fd) { return ::fcntl(fd, F_SETFL, 0); }

bool is_on_fuse(const char* path) {
  struct statfs mount{};
  return ::statfs(path, &mount) == 0 && mount.f_type == FUSE_SUPER_MAGIC;
}

}  // namespace mdsio
