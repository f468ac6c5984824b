#include "store/local/commit_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include <mdsio/warning.h>

#include "base/platform.h"
#include "base/random.h"
#include "base/slow_wait.h"
#include "base/text.h"
#include "base/wait.h"
#include "store/local/durable_file.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPause{2};
// A holder gets 5 seconds, and one more for each 10 MB of the target.
constexpr std::uint64_t kPausesPerHolder = 2500, kBytesPerPause = 20'000;
constexpr int kPausesForFolder = 1000;

// A holder's file is named ".<host>@<process>.<token>.mdsio-tmp".
std::string host_prefix() {
  utsname system{};
  ::uname(&system);
  std::string host = system.nodename;
  std::ranges::replace_if(host, [](char c) { return c == '/' || c == '@'; }, '_');
  return cat('.', host, '@');
}

pid_t process_of(const std::string& name) {
  return static_cast<pid_t>(std::strtol(&name[name.find('@') + 1], nullptr, 10));
}

bool has_died(const fs::path& holder) {
  const std::string name = holder.filename();
  return name.starts_with(host_prefix()) && process_of(name) > 0 &&
         ::kill(process_of(name), 0) != 0 && errno == ESRCH;
}

std::string describe(const fs::path& holder) {
  const std::string name = holder.filename();
  const std::size_t at = name.find('@');
  if (at == std::string::npos) return "another writer";
  return cat("process ", process_of(name), " on ", printable(name.substr(1, at - 1)));
}

// The file is moved out first: NFS keeps a removed file that is open in its folder, under another
// name.
void evict(const fs::path& holder, const fs::path& folder) {
  const TemporaryFile evicted(folder);
  if (::rename(holder.c_str(), evicted.name()) == 0 || errno == ENOENT || errno == ESTALE) return;
  throw_system_error(errno, holder, "remove this stale lock");
}

// Empty if the lock is free.
fs::path holder_of(const fs::path& lock) {
  std::error_code error;
  const fs::directory_iterator first(lock, error);
  if (error && error.value() != ENOENT && error.value() != ESTALE) {
    throw_system_error(error.value(), lock, "list");
  }
  return first == fs::directory_iterator() ? fs::path() : first->path();
}

}  // namespace

CommitLock::CommitLock(fs::path target)
    : target_(std::move(target)),
      lock_(target_.parent_path() / cat('.', target_.filename().string(), ".lock")),
      holder_(lock_ / cat(host_prefix(), ::getpid(), '.', random_token(12), kTemporarySuffix)),
      folder_(target_.parent_path(), O_RDONLY | O_DIRECTORY) {
  const fs::path staging = temporary_in(folder_.path());
  try {
    const bool has_flock = flock_folder();
    acquire(staging);
    set_old_release_fence(!has_flock);
  } catch (...) {
    ::unlink((staging / holder_.filename()).c_str());
    ::rmdir(staging.c_str());
    release();
    throw;
  }
}

CommitLock::~CommitLock() { release(); }

// Release 0.1.0 commits under an exclusive flock alone, which a shared one keeps out. The wait is
// short because `flock DIR mds append DIR` holds the flock until we exit.
bool CommitLock::flock_folder() const {
  for (int pauses = 0; pauses < kPausesForFolder; ++pauses) {
    if (::flock(folder_.fd(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    sleep_interruptibly(kPause);
  }
  return false;
}

// If the flock's holder is a stopped writer of 0.1.0, it would later rename a stale index over
// ours. A folder in place of its temporary file makes that fail. The next commit with the flock
// removes it.
void CommitLock::set_old_release_fence(bool is_needed) const {
  const fs::path fence = folder_.path() / cat('.', target_.filename().string(), kTemporarySuffix);
  if (!is_needed) ::rmdir(fence.c_str());
  for (std::error_code ignored; is_needed && !fs::is_directory(fence, ignored);) {
    const bool is_free = ::unlink(fence.c_str()) == 0 || errno == ENOENT;
    if (!is_free || (::mkdir(fence.c_str(), 0777) != 0 && errno != EEXIST)) {
      throw_system_error(errno, fence, "create");
    }
  }
}

void CommitLock::acquire(const fs::path& staging) const {
  make_folder(staging);
  // Whoever may write the dataset must be able to remove a dead holder's file.
  if (struct stat folder{}; ::fstat(folder_.fd(), &folder) == 0) {
    std::ignore = ::chown(staging.c_str(), -1, folder.st_gid);
    ::chmod(staging.c_str(), folder.st_mode & 07777);
  }
  std::ignore = File(staging / holder_.filename(), O_CREAT | O_EXCL | O_WRONLY);

  std::error_code missing;
  const std::uint64_t size = fs::file_size(target_, missing);
  const std::uint64_t timeout = kPausesPerHolder + (missing ? 0 : size / kBytesPerPause);
  fs::path holder;
  SlowWait wait(std::chrono::seconds(3));
  for (std::uint64_t pauses = 0; ::rename(staging.c_str(), lock_.c_str()) != 0; ++pauses) {
    const int error = errno;
    if (is_unsupported(error)) refuse_without_atomic_rename(folder_.path());
    if (error != ENOTEMPTY && error != EEXIST) throw_system_error(error, target_, "lock");
    if (fs::path present = holder_of(lock_); present != holder) {
      holder = std::move(present);
      pauses = 0;
    }
    if (pauses > 2 * timeout || wait.elapsed() > kLongestWait) {
      throw StoreError(cat(lock_.string(), ": cannot take the lock from ", describe(holder), " in ",
                           wait.elapsed().count(), " s"));
    }
    if (wait.is_notice_due()) {
      warn(cat(target_.string(), ": waiting for the commit of ", describe(holder),
               ". A writer that has died or is stopped loses the lock after about ",
               timeout * kPause / std::chrono::seconds(1), " s"));
    }
    if (!holder.empty() && (pauses > timeout || has_died(holder))) evict(holder, folder_.path());
    ::rmdir(lock_.c_str());  // Fails unless empty. SMB cannot rename over a folder.
    sleep_interruptibly(kPause);
  }
}

void CommitLock::release() const {
  ::unlink(holder_.c_str());
  ::rmdir(lock_.c_str());
  // Closing is not enough: a forked child may hold the descriptor too.
  ::flock(folder_.fd(), LOCK_UN);
}

bool CommitLock::replace(Bytes data) const { return replace_durably(target_, holder_, data); }

bool is_lock_folder(std::string_view name) {
  return name.starts_with('.') && name.find('/') == name.npos &&
         (name.ends_with(".lock") || name.ends_with(kTemporarySuffix));
}

void refuse_without_atomic_rename(const fs::path& folder) {
  throw StoreError(cat(folder.string(),
                       ": this file system has no atomic rename, so two writers could lose each "
                       "other's samples. Give the bucket's URL in place of its mount, or if only "
                       "one writes at a time, set single_writer=true in the storage options or "
                       "MDSIO_SINGLE_WRITER=true"));
}

}  // namespace mdsio
