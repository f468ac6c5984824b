#include "reader/cache/claims.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/fork.h"
#include "base/text.h"
#include "reader/cache/cache_lock.h"

namespace mdsio {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kWaitBeforeAsking{1}, kIgnoredFor{60};

struct Registry {
  std::mutex mutex;
  std::map<std::filesystem::path, std::weak_ptr<Claims>> claims;
};

// The pieces of a shard have neighbouring bytes, so the kernel joins their locks into one.
struct flock lock_for(const CacheKey& key, short type) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(key.shard[0] >> 22 << 20 | key.piece),
          .l_len = 1};
}

constexpr std::uint64_t kMarksInEpoch = std::uint64_t{1} << 40;

// Marks lie above all claims.
struct flock marks(std::uint64_t epoch, short type, std::uint64_t begin, std::uint64_t end) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start =
              static_cast<off_t>((std::uint64_t{1} << 62) + (epoch >> 43) * kMarksInEpoch + begin),
          .l_len = static_cast<off_t>(end - begin)};
}

// By Ctrl-Z, a debugger or a scheduler.
bool is_stopped(pid_t process) {
  std::string line;
  std::getline(std::ifstream(cat("/proc/", process, "/stat")), line);
  const std::size_t name_end = line.rfind(") ");
  return name_end != std::string::npos && (line[name_end + 2] == 'T' || line[name_end + 2] == 't');
}

}  // namespace

std::shared_ptr<Claims> Claims::in(const std::filesystem::path& folder) {
  auto& registry = process_singleton<Registry>();
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.claims, [](const auto& known) { return known.second.expired(); });
  std::weak_ptr<Claims>& known = registry.claims[folder];
  std::shared_ptr<Claims> claims = known.lock();
  if (!claims) known = claims = std::make_shared<Claims>(folder);
  return claims;
}

Claims::Claims(const std::filesystem::path& folder) {
  try {
    file_ = create_in_cache(folder / "claims", O_RDWR);
  } catch (const StoreError&) {  // Ignored: storing a piece reports what is wrong with the cache.
  }
}

// These are the process's locks, not the open file's: a forked child does not inherit them, and the
// kernel says who holds one.
bool Claims::try_take(const CacheKey& key, std::chrono::nanoseconds waited,
                      std::chrono::seconds patience) {
  struct flock lock = lock_for(key, F_WRLCK);
  if (!file_ || ::fcntl(file_->fd(), F_SETLK, &lock) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) return true;
  const std::lock_guard guard(mutex_);
  const auto now = Clock::now();
  std::erase_if(ignored_until_, [&](const auto& ignored) { return ignored.second < now; });
  if (waited < kWaitBeforeAsking && ignored_until_.empty()) return false;
  if (::fcntl(file_->fd(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return false;
  if (waited >= kWaitBeforeAsking && (waited > patience || is_stopped(lock.l_pid))) {
    ignored_until_[lock.l_pid] = now + kIgnoredFor;
  }
  return ignored_until_.contains(lock.l_pid);
}

void Claims::release(const CacheKey& key) {
  const struct flock lock = lock_for(key, F_UNLCK);
  if (file_) ::fcntl(file_->fd(), F_SETLK, &lock);
}

void Claims::mark(std::uint64_t epoch, std::optional<std::uint64_t> position) {
  if (!file_) return;
  const std::uint64_t at = std::min(position.value_or(kMarksInEpoch), kMarksInEpoch);
  // The new mark is set first, so that a process that looks finds one or the other.
  const struct flock new_mark = marks(epoch, F_RDLCK, at, at + 1),
                     old_mark = marks(epoch, F_UNLCK, 0, at);
  if (at < kMarksInEpoch) ::fcntl(file_->fd(), F_SETLK, &new_mark);
  if (at > 0) ::fcntl(file_->fd(), F_SETLK, &old_mark);
}

std::optional<std::uint64_t> Claims::find_mark(std::uint64_t epoch, std::uint64_t begin,
                                               std::uint64_t end) {
  if (!file_ || begin >= end || end > kMarksInEpoch) return std::nullopt;
  struct flock lock = marks(epoch, F_WRLCK, begin, end);
  const off_t first = lock.l_start;
  if (::fcntl(file_->fd(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return begin + std::max(lock.l_start, first) - first;
}

}  // namespace mdsio
