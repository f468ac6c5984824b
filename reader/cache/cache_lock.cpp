#include "reader/cache/cache_lock.h"

#include <fcntl.h>

#include <cerrno>

#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

bool set_lock(const File& file, short type, std::uint64_t first, std::uint64_t count) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(first);
  range.l_len = static_cast<off_t>(count);
  return ::fcntl(file.fd(), F_OFD_SETLK, &range) == 0;
}

}  // namespace

bool try_lock_bytes(const File& file, LockKind kind, std::uint64_t first, std::uint64_t count) {
  if (set_lock(file, kind == LockKind::kShared ? F_RDLCK : F_WRLCK, first, count)) return true;
  if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
  throw_system_error(errno, file.path(), "lock");
}

LockingFile::~LockingFile() { set_lock(*this, F_UNLCK, 0, 0); }

void LockingFile::lock(std::uint64_t byte) const {
  const auto end = std::chrono::steady_clock::now() + kLockTimeout;
  while (!try_lock_bytes(*this, LockKind::kExclusive, byte, 1)) {
    if (std::chrono::steady_clock::now() > end) {
      throw CacheError(cat(path().string(), ": another process does not release its lock"));
    }
    sleep_interruptibly(std::chrono::milliseconds(1));
  }
}

}  // namespace mdsio
