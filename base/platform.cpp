#include "base/platform.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/text.h"

namespace mdsio {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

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
  return errno == EINVAL || is_unsupported(errno) ? ::link(from, to) : -1;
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

bool is_unsupported(int error) { return error == ENOSYS || error == EOPNOTSUPP || error == EPERM; }

MountKind mount_kind(const char* path) {
  // The kernel's headers for glibc 2.28 lack these.
  constexpr std::uint32_t kFuse = 0x65735546, kZfs = 0x2FC12FC1, kBcachefs = 0xCA451A4E;
  struct statfs mount{};
  if (::statfs(path, &mount) != 0) return MountKind::kLocal;
  switch (static_cast<std::uint32_t>(mount.f_type)) {
    case kFuse:
      return MountKind::kFuse;
    case BTRFS_SUPER_MAGIC:
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case RAMFS_MAGIC:
    case SQUASHFS_MAGIC:
    case TMPFS_MAGIC:
    case XFS_SUPER_MAGIC:
    case kBcachefs:
    case kZfs:
      return MountKind::kLocal;
    default:
      return MountKind::kNetwork;
  }
}

}  // namespace mdsio
