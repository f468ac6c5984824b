// The system calls that only Linux has. Those that return int return -1 and set errno.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mdsio {

/// 4 KiB on x86-64, and up to 64 KiB on aarch64.
std::size_t page_size();
/// The size of a huge page where pages are of 4 KiB, and a multiple of every page size.
inline constexpr std::size_t kHugePage = 2 << 20;

/// Opens a new file without a name in `folder`, for writing. Fails if link_unnamed() would.
int open_unnamed(const char* folder);
int link_unnamed(int fd, const char* path);
/// Gives the file `from` the name `to`, unless that exists. The old name may remain.
int rename_if_absent(const char* from, const char* to);

/// Starts writing a range to the disk, without waiting for it.
void start_writeback(int fd, std::uint64_t offset, std::uint64_t length);
/// Makes writes bypass the page cache. Returns false, and does nothing, unless the file is on ext4
/// or XFS: network file systems do better with their own write-behind.
bool enable_direct_io(int fd);
int disable_direct_io(int fd);

/// Whether `error`, an errno, says that the file system does not have the call.
bool is_unsupported(int error);

enum class MountKind {
  kLocal,    ///< Only this host changes it. Also for a path that does not exist.
  kNetwork,  ///< Other hosts may change it, and this one caches what it has seen.
  kFuse,     ///< The same, and it may lack any call.
};
MountKind mount_kind(const char* path);

}  // namespace mdsio
