#include "reader/cache/cache_lock.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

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

LockingFile::~LockingFile() {
  const struct flock all = range_of(F_UNLCK, 0, 0);
  ::fcntl(fd(), F_OFD_SETLK, &all);
}

void LockingFile::lock(std::uint64_t byte, std::chrono::milliseconds timeout) const {
  const auto start = std::chrono::steady_clock::now();
  while (!try_lock_byte(*this, LockKind::kExclusive, byte)) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout) {
      throw CacheError(cat(path().string(), ": another process does not release its lock"));
    }
    check_interrupt();
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(
        waited / 2, std::chrono::microseconds(50), std::chrono::milliseconds(10)));
  }
}

}  // namespace mdsio
