#include "reader/cache/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "base/text.h"
#include "format/hash.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// A release that changes anything in this folder gives it another name.
constexpr std::string_view kFolderName = "mdsio-cache-v1";
constexpr std::string_view kUsageFile = "ledger";
constexpr std::string_view kSuffix = ".shard";
constexpr std::size_t kNameDigits = 32;
constexpr std::uint64_t kUnknownLimit = std::numeric_limits<std::uint64_t>::max();

// The bytes of the usage file that are locked. The first guards the folder. The second, in the
// first of a cache's folders, guards the sum over all of them, and is taken before any other.
constexpr std::uint64_t kFolderLock = 0, kSumLock = 1;

struct Entry {
  fs::path path;
  std::uint64_t size;
  std::pair<time_t, long> used;
};

bool is_entry_name(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kNameDigits &&
         name.substr(kNameDigits) == kSuffix;
}

std::vector<Entry> entries_in(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    struct stat status{};
    if (is_entry_name(at->path().filename().native()) &&
        ::lstat(at->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      entries.push_back({at->path(),
                         static_cast<std::uint64_t>(status.st_size),
                         {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
    }
  }
  return entries;
}

std::uint64_t total_size(const std::vector<Entry>& entries) {
  std::uint64_t total = 0;
  for (const Entry& entry : entries) total += entry.size;
  return total;
}

File open_usage_file(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_system_error(error.value(), folder, "create");
  return {folder / kUsageFile, O_RDWR | O_CREAT | O_NOFOLLOW};
}

// Holds a folder's lock, and keeps the size of its files so that adding one need not list them all.
// The size is raised before a file is made and lowered after one is removed, so a crash can only
// leave it too high, and it is counted again before anything is evicted.
class Usage {
 public:
  explicit Usage(fs::path folder) : folder_(std::move(folder)), file_(open_usage_file(folder_)) {
    file_.lock(kFolderLock);
  }

  std::uint64_t size() const {
    Record record{};
    file_.read_at(0, {reinterpret_cast<char*>(record.data()), sizeof record});
    return record[0] == ~record[1] ? record[0] : total_size(recount());
  }
  void set_size(std::uint64_t size) const {
    const Record record{size, ~size};
    file_.write_at(0, {reinterpret_cast<const char*>(record.data()), sizeof record});
  }
  std::vector<Entry> recount() const {
    std::vector<Entry> entries = entries_in(folder_);
    set_size(total_size(entries));
    return entries;
  }

 private:
  using Record = std::array<std::uint64_t, 2>;
  fs::path folder_;
  LockingFile file_;
};

bool exists_at(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

fs::path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path user_cache_folder() {
  if (const fs::path base = from_environment("XDG_CACHE_HOME"); !base.empty()) return base;
  if (const fs::path home = from_environment("HOME"); !home.empty()) return home / ".cache";
  return cat("/var/tmp/mdsio-", ::getuid());
}

std::uint64_t free_space(fs::path folder) {
  while (!exists_at(folder) && folder.has_relative_path()) folder = folder.parent_path();
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error ? 0 : space.available;
}

}  // namespace

fs::path choose_cache_folder(const fs::path& local) {
  for (const fs::path& base : {local, from_environment("MDSIO_CACHE")}) {
    if (!base.empty() && !exists_at(base / "index.json")) return fs::absolute(base) / kFolderName;
  }
  return fs::absolute(user_cache_folder()) / kFolderName;
}

std::string cache_name(const ShardEntry& shard, std::string_view version_tag) {
  std::string identity = cat(shard.samples, ' ', shard.raw.bytes, ' ', shard.file().bytes);
  for (const FileRecord* record : {&shard.raw, &shard.file()}) {
    for (const auto& [name, hex] : record->hashes.list()) identity += cat(' ', name, '=', hex);
  }
  return cat(hash_hex("xxh3_128", cat(identity, '\n', version_tag)), kSuffix);
}

DiskCache::DiskCache(std::vector<fs::path> folders, std::optional<std::uint64_t> limit)
    : folders_(std::move(folders)),
      limit_(limit ? std::min(*limit, kUnknownLimit - 1) : kUnknownLimit) {
  std::ranges::sort(folders_);
  folders_.erase(std::unique(folders_.begin(), folders_.end()), folders_.end());
}

std::uint64_t DiskCache::limit() const {
  if (folders_.empty()) return 0;
  if (limit_ == kUnknownLimit) {
    // What the cache holds counts as room, or the limit would shrink from one run to the next.
    std::uint64_t room = free_space(folders_.front());
    for (const fs::path& folder : folders_) room += total_size(entries_in(folder));
    limit_ = room / 2;
  }
  return limit_;
}

bool DiskCache::make_room(std::uint64_t size, ReadStats& stats) const {
  std::uint64_t used = 0;
  for (const fs::path& folder : folders_) used += exists_at(folder) ? Usage(folder).size() : 0;
  if (used + size <= limit()) return true;

  std::vector<Entry> entries;
  for (const fs::path& folder : folders_) {
    if (exists_at(folder)) std::ranges::move(Usage(folder).recount(), std::back_inserter(entries));
  }
  used = total_size(entries);
  std::ranges::sort(entries, {}, &Entry::used);
  // Among many small files, some spare room saves listing them again for each new one.
  const std::uint64_t spare = entries.size() > 256 ? limit() / 32 : 0;
  for (const Entry& entry : entries) {
    if (used + size + spare <= limit()) break;
    const Usage usage(entry.path.parent_path());
    if (!exists_at(entry.path)) {
      used -= entry.size;
    } else if (const std::uint64_t before = usage.size(); CacheFile::evict(entry.path)) {
      usage.set_size(before - std::min(before, entry.size));
      used -= entry.size;
      ++stats.evictions;
    }
  }
  return used + size <= limit();
}

std::optional<CacheFile> DiskCache::open(const fs::path& folder, const std::string& name,
                                         const CacheLayout& layout, ReadStats& stats) const {
  const fs::path path = folder / name;
  const auto find = [&] {
    auto file = CacheFile::open(path, layout);
    if (file) ++stats.cache_hits;
    return file;
  };
  return in_cache([&]() -> std::optional<CacheFile> {
    if (auto file = find()) return file;
    if (layout.file_size > limit()) return std::nullopt;
    const LockingFile sum(open_usage_file(folders_.front()));
    sum.lock(kSumLock);
    if (auto file = find()) return file;
    if (!make_room(layout.file_size, stats)) return std::nullopt;

    const Usage usage(folder);
    if (auto file = find()) return file;
    usage.set_size(usage.size() + layout.file_size);
    ++stats.cache_misses;
    return CacheFile::create(path, layout);
  });
}

}  // namespace mdsio
