#include "store/local/local_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <set>

#include "base/file.h"
#include "base/fork.h"
#include "base/platform.h"
#include "base/text.h"
#include "format/hash.h"
#include "store/access.h"
#include "store/local/commit_lock.h"
#include "store/local/durable_file.h"
#include "store/remote/config.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// Inode numbers and times can repeat, so a version is a hash of the content.
constexpr std::string_view kVersionHash = "xxh3_128";

constexpr int kMostReads = 100;

Version version_of(const Payload& data) {
  const auto hasher = Hasher::create(kVersionHash);
  data.read({}, [&](Bytes bytes) { hasher->update(bytes); });
  return hasher->hex();
}

ObjectInfo describe(std::string key, const struct stat& status) {
  const auto time = std::chrono::seconds(status.st_mtim.tv_sec) +
                    std::chrono::milliseconds(status.st_mtim.tv_nsec / 1'000'000);
  return {.key = std::move(key),
          .size = static_cast<std::uint64_t>(status.st_size),
          .tag = cat(status.st_ino, '-', status.st_size, '-', status.st_mtim.tv_sec, '.',
                     status.st_mtim.tv_nsec),
          .modified = Time(time)};
}

std::optional<struct stat> stat_path(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT || errno == ELOOP || errno == ESTALE) return std::nullopt;
  throw_system_error(errno, path, "stat");
}

class LocalStore final : public Store {
 public:
  LocalStore(fs::path root, bool single_writer)
      : root_(std::move(root)), single_writer_(single_writer) {}

  std::string url(std::string_view key) const override { return path_of(key).string(); }

  std::optional<fs::path> local_path(std::string_view key) const override { return path_of(key); }

  // Where other hosts write, the name may lead to a file that has been replaced, and a file that is
  // replaced meanwhile may fail or change in the middle of the read.
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    if (is_on_this_host()) return read_whole(key, limit, /*is_cache_trusted=*/true);
    const auto current_tag = [&] {
      forget_cached_name(path_of(key));
      return stat(key).value_or(ObjectInfo()).tag;
    };
    std::string tag = current_tag();
    for (int attempt = 1;; ++attempt) {
      const auto is_settled = [&] {
        const std::string before = std::exchange(tag, current_tag());
        return before == tag || attempt == kMostReads;
      };
      std::optional<Object> object;
      try {
        object = read_whole(key, limit, /*is_cache_trusted=*/false);
      } catch (const StoreError&) {
        if (is_settled()) throw;
        continue;
      }
      if (is_settled()) return object;
    }
  }

  void read(std::string_view key, Range range, const ReadSink& sink) override {
    const File file(path_of(key), O_RDONLY | O_NONBLOCK);
    const std::uint64_t size = file.size();
    if (range.offset >= size) return;
    std::uint64_t at = range.offset;
    file.read(at, std::min(range.length, size - at), [&](Bytes bytes) {
      sink(at, bytes);
      at += bytes.size();
    });
  }

  std::optional<ObjectInfo> stat(std::string_view key) override {
    const auto status = stat_path(path_of(key));
    if (!status || !S_ISREG(status->st_mode)) return std::nullopt;
    return describe(std::string(key), *status);
  }

  std::vector<ObjectInfo> list(std::string_view prefix) override {
    std::vector<ObjectInfo> objects;
    std::set<std::pair<dev_t, ino_t>> parents;
    if (const auto status = stat_path(root_)) parents.emplace(status->st_dev, status->st_ino);
    walk("", prefix, parents, objects);
    std::ranges::sort(objects, {}, &ObjectInfo::key);
    return objects;
  }

  std::optional<Version> create(std::string_view key, const Payload& data) override {
    if (!create_durably(path_of(key), data, [&] { return file_system(); })) return std::nullopt;
    return data.size() <= kMaxVersionedCreate ? version_of(data) : Version();
  }

  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override {
    const fs::path path = path_of(key);
    if (!stat_path(path)) return std::nullopt;
    std::optional<CommitLock> lock;
    if (needs_lock()) lock.emplace(path);
    const auto current = get(key, Range::kToEnd);
    if (!current || current->version != expected) return std::nullopt;
    if (!lock) replace_unlocked(path, data);
    if (lock && !lock->replace(data)) return std::nullopt;
    return hash_hex(kVersionHash, data);
  }

  void remove(std::string_view key) override {
    const fs::path path = path_of(key);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw_system_error(errno, path, "remove");
    if (is_lock_folder(fs::path(key).parent_path().native())) ::rmdir(path.parent_path().c_str());
  }

  void sync(std::string_view key) override { sync_path(path_of(key)); }

  void check_writable(bool creating) override {
    is_creating_ = creating;
    if (creating) return;
    needs_lock();
  }

  // Each host's mount of a bucket knows only its own open files.
  bool may_create_twice() override {
    return !single_writer_ && !is_on_this_host() && !file_system().renames_atomically;
  }

 private:
  bool is_on_this_host() const {
    return mount_kind(nearest_existing(root_).c_str()) == MountKind::kLocal;
  }

  FileSystem file_system() {
    if (const auto lock = lock_against_fork(); file_system_) return *file_system_;
    make_folder(root_);
    const FileSystem found = FileSystem::probe(root_);
    const auto lock = lock_against_fork();
    return file_system_.emplace(found);
  }

  // Throws if a lock is needed and would not hold. A new dataset is safe enough without one.
  bool needs_lock() {
    if (single_writer_) return false;
    if (is_on_this_host() || file_system().renames_atomically) return true;
    if (!is_creating_) refuse_without_atomic_rename(root_);
    return false;
  }

  std::optional<Object> read_whole(std::string_view key, std::uint64_t limit,
                                   bool is_cache_trusted) const {
    const auto file = File::open_if_exists(path_of(key), O_RDONLY | O_NONBLOCK);
    if (!file) return std::nullopt;
    struct stat status{};
    if (::fstat(file->fd(), &status) != 0) throw_system_error(errno, file->path(), "stat");
    ObjectInfo info = describe({}, status);
    if (info.size > limit) {
      throw CorruptData(cat(url(key), ": the file has ", format_size(info.size), "; the limit is ",
                            format_size(limit)));
    }
    if (!is_cache_trusted) ::posix_fadvise(file->fd(), 0, 0, POSIX_FADV_DONTNEED);
    Buffer data(info.size);
    data.resize(file->read_at(0, {data.data(), info.size}));
    Version version = hash_hex(kVersionHash, data.view());
    return Object{std::move(data), std::move(version), std::move(info.tag), info.modified};
  }

  fs::path path_of(std::string_view key) const {
    if (key.empty()) return root_;
    if (!is_safe_key(key.ends_with('/') ? key.substr(0, key.size() - 1) : key)) {
      throw InvalidArgument(cat(root_.string(), ": ", quote(key), " is outside the folder"));
    }
    return root_ / key;
  }

  // Follows symbolic links, as a reader of the files would, but stops at cycles.
  void walk(const std::string& folder, std::string_view prefix,
            std::set<std::pair<dev_t, ino_t>>& parents, std::vector<ObjectInfo>& objects) const {
    std::error_code error;
    for (fs::directory_iterator entry(root_ / folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string key = folder + entry->path().filename().string();
      const bool wanted = key.starts_with(prefix);
      if (!wanted && !prefix.starts_with(key + '/')) continue;
      const auto status = stat_path(entry->path());
      if (!status) continue;
      if (S_ISREG(status->st_mode) && wanted) objects.push_back(describe(key, *status));
      if (!S_ISDIR(status->st_mode) || key == "lost+found") continue;
      if (const auto [at, fresh] = parents.emplace(status->st_dev, status->st_ino); fresh) {
        walk(key + '/', prefix, parents, objects);
        parents.erase(at);
      }
    }
    if (error && error.value() != ENOENT) throw_system_error(error.value(), root_ / folder, "list");
  }

  fs::path root_;
  bool single_writer_;
  std::atomic<bool> is_creating_ = false;
  std::optional<FileSystem> file_system_;  // Needs lock_against_fork().
};

}  // namespace

std::shared_ptr<Store> open_local_store(const std::string& folder, const StorageOptions& options) {
  if (folder.find('\0') != std::string::npos) {
    throw InvalidArgument(cat("the path ", quote(folder), " holds a NUL character"));
  }
  const char* home = std::getenv("HOME");
  const bool in_home = home != nullptr && (folder == "~" || folder.starts_with("~/"));
  fs::path root;
  for (const fs::path& part : fs::absolute(in_home ? home + folder.substr(1) : folder)) {
    if (!part.empty() && part != ".") root /= part;
  }
  return std::make_shared<LocalStore>(std::move(root), net::is_single_writer(options));
}

}  // namespace mdsio
