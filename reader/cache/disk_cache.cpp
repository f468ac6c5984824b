#include "reader/cache/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <mutex>

#include "base/endian.h"
#include "base/fork.h"
#include "base/platform.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kUnknownLimit = std::numeric_limits<std::uint64_t>::max();
// For the ledger and the ends of its queues.
constexpr std::uint64_t kBookkeeping = 16 << 10;
// Whoever has a piece's file mapped shares a lock on this byte of it.
constexpr std::uint64_t kUseLock = 0;
// Files in use go to the end of their queue. One search for room gives up after so many.
constexpr std::uint64_t kMostSkipped = 1024;
constexpr int kOpenFlags = O_NOFOLLOW | O_NONBLOCK;

// Threads wait here, in order, rather than by polling the file lock.
struct LedgerMutex : std::mutex {};

bool exists_at(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

// Calls `transfer` with the size of the whole pages of `bytes`, if those can bypass the page cache.
void with_direct_io(const File& file, Bytes bytes,
                    const std::function<void(std::size_t)>& transfer) {
  const std::size_t page = page_size();  // No block of ext4 or XFS is larger.
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % page != 0 || !enable_direct_io(file.fd()))
    return;
  transfer(bytes.size() / page * page);
  if (disable_direct_io(file.fd()) != 0) throw_system_error(errno, file.path(), "set the flags of");
}

// Zero where no folder can be made.
std::uint64_t free_space(const fs::path& cache) {
  const fs::path folder = nearest_existing(cache);
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error || ::access((folder / ".").c_str(), W_OK) != 0 ? 0 : space.available;
}

}  // namespace

std::optional<CachedFile> CachedFile::open(const fs::path& path, std::optional<std::uint64_t> size,
                                           const Check& check) {
  try {
    const auto file = File::open_if_exists(path, O_RDONLY | kOpenFlags);
    struct stat status{};
    if (!file || ::fstat(file->fd(), &status) != 0) return std::nullopt;
    const auto file_size = static_cast<std::uint64_t>(status.st_size);
    if (file_size < kSealSize || (size && file_size != *size + kSealSize)) return std::nullopt;
    CachedFile cached(*file, file_size);
    const Bytes bytes = cached.bytes();
    // Without a known size, the file may be one that is still being written.
    if ((!size || !is_locked_elsewhere(*file, kUseLock)) &&
        !check(bytes, load<std::uint64_t>(bytes.data() + bytes.size()),
               status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec)) {
      return std::nullopt;
    }
    // If it is being evicted, the mapping is good all the same.
    try_lock_byte(*file, LockKind::kShared, kUseLock);
    return cached;
  } catch (const StoreError&) {
    return std::nullopt;  // Storing the piece reports what is wrong with the cache.
  }
}

std::optional<std::uint64_t> CachedFile::read(const fs::path& path, std::span<char> out,
                                              bool is_direct) {
  try {
    const auto file = File::open_if_exists(path, O_RDONLY | kOpenFlags);
    if (!file || file->size() != out.size() + kSealSize) return std::nullopt;
    std::size_t done = 0;
    if (is_direct) {
      with_direct_io(*file, {out.data(), out.size()},
                     [&](std::size_t size) { done = file->read_at(0, out.first(size)); });
    }
    std::array<char, kSealSize> seal{};
    done += file->read_at(done, out.subspan(done));
    if (done + file->read_at(done, seal) != out.size() + kSealSize) return std::nullopt;
    return load<std::uint64_t>(seal.data());
  } catch (const StoreError&) {
    return std::nullopt;
  }
}

bool CachedFile::is_in_use(const fs::path& path) {
  const File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | kOpenFlags), path);
  return file.fd() >= 0 && is_locked_elsewhere(file, kUseLock);
}

bool CachedFile::exists(const fs::path& path, std::uint64_t size) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 &&
         static_cast<std::uint64_t>(status.st_size) == size + kSealSize;
}

bool CachedFile::is_truncated() const {
  struct stat status{};
  return ::stat(path_.c_str(), &status) == 0 &&
         static_cast<std::uint64_t>(status.st_size) < mapping_.bytes().size();
}

DiskCache::DiskCache(std::vector<fs::path> folders, std::optional<std::uint64_t> limit)
    : folders_(std::move(folders)),
      has_own_limit_(limit.has_value()),
      limit_(limit ? std::min(*limit, kUnknownLimit - 1) : kUnknownLimit) {
  std::ranges::sort(folders_);
  folders_.erase(std::unique(folders_.begin(), folders_.end()), folders_.end());
}

std::uint64_t DiskCache::limit() const {
  if (limit_ == kUnknownLimit) {
    // What the cache holds counts as room, or the limit would shrink from one run to the next.
    std::uint64_t room = free_space(folders_.front());
    try {
      for (const fs::path& folder : folders_) {
        if (exists_at(folder / "ledger")) room += Ledger(folder).bytes();
      }
    } catch (const StoreError&) {
      room = 0;
    }
    limit_ = room / 2;
  }
  return limit_;
}

// One search for room.
class DiskCache::Eviction {
 public:
  Eviction(ReadStats& stats, std::uint64_t transient_limit)
      : stats_(stats), transient_limit_(transient_limit) {}

  // Evicts up to `bytes` from a folder, and returns how much it did.
  std::uint64_t free_up(const fs::path& folder, Ledger& ledger, std::uint64_t bytes) {
    const std::uint64_t before = ledger.bytes();
    const auto is_done = [&] { return before - ledger.bytes() >= bytes; };
    trim_transient(folder, ledger, bytes);
    evict_until(folder, ledger, CacheQueue::kKept, is_done);
    evict_until(folder, ledger, CacheQueue::kTransient, is_done);
    return before - ledger.bytes();
  }

  // Evicts up to `bytes` of the transient files that are over their limit.
  void trim_transient(const fs::path& folder, Ledger& ledger, std::uint64_t bytes) {
    const std::uint64_t before = ledger.bytes();
    evict_until(folder, ledger, CacheQueue::kTransient, [&] {
      return ledger.bytes(CacheQueue::kTransient) <= transient_limit_ ||
             before - ledger.bytes() >= bytes;
    });
  }

 private:
  template <class Condition>
  void evict_until(const fs::path& folder, Ledger& ledger, CacheQueue queue, Condition is_done) {
    for (std::uint64_t skipped = 0;
         !is_done() && skipped < std::min(ledger.size(queue), kMostSkipped);) {
      const Ledger::Record record = ledger.pop(queue);
      if (evict(folder / record.key.name())) continue;
      ledger.push(queue, record);
      ++skipped;
    }
  }

  bool evict(const fs::path& path) {
    constexpr std::size_t kMostKeptOpen = 8;
    auto file = File::open_if_exists(path, O_RDWR | kOpenFlags);
    if (!file) return true;
    if (is_locked_elsewhere(*file, kUseLock)) return false;
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw_system_error(errno, path, "remove");
    ++stats_.evictions;
    if (removed_.size() < kMostKeptOpen) removed_.push_back(std::move(*file));
    return true;
  }

  ReadStats& stats_;
  std::uint64_t transient_limit_;
  // Closing a file frees its pages, which is slow, so that happens after the lock is released.
  std::vector<File> removed_;
};

bool DiskCache::reserve(const fs::path& folder, const Entry& entry, ReadStats& stats) const {
  const Ledger::Record record =
      Ledger::record_for(entry.key, entry.bytes.size() + CachedFile::kSealSize);
  std::uint64_t limit = this->limit();
  const std::uint64_t free = has_own_limit_ ? 0 : free_space(folder);
  Eviction eviction(stats, entry.transient_limit.value_or(limit / 4));
  const std::lock_guard in_turn(process_singleton<LedgerMutex>());

  std::optional<LockedFile> sum;  // Guards the sum over all folders.
  if (folders_.size() > 1) sum.emplace(folders_.front() / "sum").touch();
  std::vector<std::pair<std::uint64_t, const fs::path*>> others;  // With their oldest times.
  std::uint64_t used = kBookkeeping * folders_.size();
  for (const fs::path& other : folders_) {
    if (other == folder || !exists_at(other)) continue;
    const Ledger ledger(other);
    used += ledger.bytes();
    others.emplace_back(ledger.oldest(), &other);
  }
  std::optional<Ledger> ledger(std::in_place, folder);
  used += ledger->bytes();
  // Other caches, and other programs, may have filled the disk since the limit was measured.
  if (!has_own_limit_) limit = std::min(limit, (free + used) / 2);
  if (record.bytes() + kBookkeeping > limit) return false;
  std::uint64_t excess = used + record.bytes() - std::min(limit, used + record.bytes());

  if (excess > 0 && !others.empty()) {
    others.emplace_back(ledger->oldest(), &folder);
    // Times are whole seconds. In a tie, the folder that is being filled goes last.
    std::ranges::stable_sort(others, {}, [](const auto& other) { return other.first; });
    ledger.reset();  // Holding two locks could deadlock with a dataset that has other folders.
    for (auto other = others.begin(); other != others.end() && excess > 0; ++other) {
      Ledger theirs(*other->second);
      excess -= std::min(excess, eviction.free_up(*other->second, theirs, excess));
      theirs.save();
    }
    ledger.emplace(folder);
  } else if (excess > 0) {
    excess -= std::min(excess, eviction.free_up(folder, *ledger, excess));
  }
  if (excess == 0) {
    if (entry.queue == CacheQueue::kTransient) {
      eviction.trim_transient(folder, *ledger, 2 * record.bytes());
    }
    ledger->push(entry.queue, record);
  }
  ledger->save();
  return excess == 0;
}

// The file is made and locked before it is in the ledger, so that it is never evicted unwritten.
// Until it has its whole size, readers take it for missing.
DiskCache::Stored DiskCache::store(const fs::path& folder, const Entry& entry,
                                   ReadStats& stats) const {
  const fs::path path = folder / entry.key.name();
  // A second file of this name would count twice, for as long as either is in use.
  const auto only_if_in_use = [](Bytes, std::uint64_t, std::int64_t) { return false; };
  if (auto theirs = CachedFile::open(path, entry.bytes.size(), only_if_in_use)) {
    return {true, entry.is_wanted_mapped ? std::move(theirs) : std::nullopt};
  }
  ::unlink(path.c_str());  // One that is damaged, or that a killed process left unfinished.
  bool is_ours = false;
  try {
    const File file = create_in_cache(path, O_RDWR | O_EXCL);
    is_ours = true;
    try_lock_byte(file, LockKind::kShared, kUseLock);
    if (!reserve(folder, entry, stats)) {
      ::unlink(path.c_str());
      return {};
    }
    std::size_t done = 0;
    if (entry.is_direct) {
      with_direct_io(file, entry.bytes, [&](std::size_t size) {
        file.write_at(0, entry.bytes.substr(0, done = size));
      });
    }
    file.write_at(done, entry.bytes.substr(done));
    file.write_at(entry.bytes.size(),
                  {reinterpret_cast<const char*>(&entry.seal), CachedFile::kSealSize});
    if (!entry.is_wanted_mapped) return {.had_room = true};
    return {true, CachedFile(file, entry.bytes.size() + CachedFile::kSealSize)};
  } catch (const Error&) {
    // Another process has made the file just now, to store the same bytes.
    if (!is_ours && exists_at(path)) return {.had_room = true};
    ::unlink(path.c_str());
    throw;
  }
}

}  // namespace mdsio
