#include "reader/cache/cache_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <thread>

#include "base/wait.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kAbandonedAfter{5};

File replace_by_copy(const File& file) {
  const File copy = create_in_cache(temporary_in(file.path().parent_path()), O_WRONLY | O_EXCL);
  file.read(0, file.size(), [&](Bytes bytes) { copy.write_at(copy.size(), bytes); });
  if (::rename(copy.path().c_str(), file.path().c_str()) != 0) {
    throw_system_error(errno, file.path(), "replace");
  }
  return create_in_cache(file.path(), O_RDWR);
}

struct flock range_of(short type, std::uint64_t first, std::uint64_t count) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(first),
          .l_len = static_cast<off_t>(count)};
}

}  // namespace

bool try_lock_byte(const File& file, LockKind kind, std::uint64_t byte) {
  const struct flock range = range_of(kind == LockKind::kShared ? F_RDLCK : F_WRLCK, byte, 1);
  if (::fcntl(file.fd(), F_OFD_SETLK, &range) == 0) return true;
  if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
  throw_system_error(errno, file.path(), "lock");
}

bool is_locked_elsewhere(const File& file, std::uint64_t byte) {
  struct flock range = range_of(F_WRLCK, byte, 1);
  return ::fcntl(file.fd(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

LockedFile::LockedFile(const fs::path& path) : File(create_in_cache(path, O_RDWR)) {
  using namespace std::chrono_literals;
  timespec changed{};
  auto since = std::chrono::steady_clock::now();
  for (auto pause = 50us;; pause = std::min<std::chrono::microseconds>(2 * pause, 2ms)) {
    const bool is_locked = try_lock_byte(*this, LockKind::kExclusive, 0);
    struct stat status{};
    if (::fstat(fd(), &status) != 0) throw_system_error(errno, path, "stat");
    if (status.st_nlink == 0) {
      File::operator=(create_in_cache(path, O_RDWR));
      since = std::chrono::steady_clock::now();
      continue;
    }
    if (is_locked) return;
    if (status.st_mtim.tv_sec != changed.tv_sec || status.st_mtim.tv_nsec != changed.tv_nsec) {
      changed = status.st_mtim;
      since = std::chrono::steady_clock::now();
    } else if (std::chrono::steady_clock::now() - since > kAbandonedAfter) {
      File::operator=(replace_by_copy(*this));
    }
    check_interrupt();
    std::this_thread::sleep_for(pause);
  }
}

LockedFile::~LockedFile() {
  const struct flock all = range_of(F_UNLCK, 0, 0);
  ::fcntl(fd(), F_OFD_SETLK, &all);
}

void LockedFile::touch() const { ::futimens(fd(), nullptr); }

}  // namespace mdsio
