#include "tests/cpp/model/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <thread>
#include <utility>

#include "base/text.h"
#include "base/wait.h"
#include "tests/cpp/model/cluster.h"

namespace fs = std::filesystem;

namespace mdsio::test {
namespace {

std::atomic<Disk*> current_disk = nullptr;

fs::path path_of(int fd) { return cat("/proc/self/fd/", fd); }

std::string contents(const File& file) {
  std::string bytes(file.size(), '\0');
  bytes.resize(file.read_at(0, bytes));
  return bytes;
}

// Sets errno if it does.
bool fails(const fs::path& path, bool writes = false) {
  Disk* disk = current_disk;
  const int error = disk == nullptr ? 0 : disk->intercept(path, writes);
  if (error != 0) errno = error;
  return error != 0;
}

}  // namespace

Disk::Disk(const fs::path& root, unsigned seed) : root_(fs::canonical(root)), random_(seed) {
  current_disk = this;
}

Disk::~Disk() { current_disk = nullptr; }

void Disk::arm(DiskFault fault, unsigned calls) {
  const std::lock_guard lock(mutex_);
  fault_ = fault;
  countdown_ = calls;
}

bool Disk::recover() {
  const auto fault = std::exchange(fault_, std::nullopt);
  if (struck_ && fault == DiskFault::kPowerCut) restore(after_cut_);
  return std::exchange(struck_, false);
}

bool Disk::dead() {
  const std::lock_guard lock(mutex_);
  return struck_ && (fault_ == DiskFault::kPowerCut || fault_ == DiskFault::kKill);
}

void Disk::cut_power() { restore(survivors()); }

Disk::Image Disk::image() const {
  Image image;
  for (const auto& entry : fs::recursive_directory_iterator(root_)) {
    if (entry.is_regular_file()) image[entry.path()] = contents(File(entry.path(), O_RDONLY));
  }
  return image;
}

void Disk::restore(const Image& image) {
  for (const auto& entry : fs::directory_iterator(root_)) fs::remove_all(entry);
  inodes_.clear();
  synced_folders_.clear();
  for (const auto& [path, bytes] : image) {
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    auto entry = inode(path);
    entry->synced = bytes;
    for (fs::path name = path; name != root_; name = name.parent_path()) {
      synced_folders_[name.parent_path()][name.filename()] = std::exchange(entry, nullptr);
    }
  }
}

void Disk::interpose(std::function<void()> work, unsigned calls) {
  const std::lock_guard lock(mutex_);
  interposed_ = std::move(work);
  calls_before_interposed_ = calls;
}

int Disk::intercept(const fs::path& path, bool writes) {
  std::unique_lock lock(mutex_);
  if (interposed_ && path.native().starts_with(root_.native()) && calls_before_interposed_-- == 0) {
    // On its own thread, so that cancelling this one's work does not cancel it.
    std::thread thread(std::exchange(interposed_, nullptr));
    lock.unlock();
    thread.join();
    lock.lock();
  }
  if (!fault_ || !path.native().starts_with(root_.native())) return 0;
  if (fault_ == DiskFault::kFull && !writes) return 0;
  if (struck_ && fault_ == DiskFault::kError) return 0;
  if (!struck_ && countdown_-- != 0) return 0;
  if (!std::exchange(struck_, true) && fault_ == DiskFault::kPowerCut) after_cut_ = survivors();
  return fault_ == DiskFault::kFull ? ENOSPC : EIO;
}

void Disk::note_sync(int fd, const fs::path& path) {
  if (!path.native().starts_with(root_.native())) return;
  const std::lock_guard lock(mutex_);
  if (fs::is_directory(path_of(fd))) {
    synced_folders_[path] = entries(path);
  } else {
    const auto synced = inode(path_of(fd));
    synced->synced = contents(synced->file);
  }
}

// Null if another thread has just removed the file.
std::shared_ptr<Disk::Inode> Disk::inode(const fs::path& path) {
  auto file = File::open_if_exists(path, O_RDONLY);
  struct stat status{};
  if (!file || ::fstat(file->fd(), &status) != 0) return nullptr;
  auto& known = inodes_[status.st_ino];
  if (!known) known = std::make_shared<Inode>(Inode{std::move(*file)});
  return known;
}

Disk::Entries Disk::entries(const fs::path& folder) {
  Entries entries;
  std::error_code gone;  // The folder of a commit's lock comes and goes.
  for (const auto& entry : fs::directory_iterator(folder, gone)) {
    if (entry.is_directory(gone)) {
      entries[entry.path().filename()] = nullptr;
    } else if (auto file = inode(entry.path())) {
      entries[entry.path().filename()] = std::move(file);
    }
  }
  return entries;
}

// With luck, each change to a name and each unsynced byte may have reached the disk by itself, in
// no order. Without, none has.
void Disk::add_survivors(const fs::path& folder, bool lucky, Image& image) {
  const auto reached = [&] { return lucky && random_() % 2 == 0; };
  const Entries now = entries(folder);
  Entries kept = synced_folders_[folder];
  std::erase_if(kept, [&](const auto& entry) { return !now.contains(entry.first) && reached(); });
  for (const auto& [name, file] : now) {
    if (reached()) kept[name] = file;
  }
  for (const auto& [name, file] : kept) {
    if (!file) {
      add_survivors(folder / name, lucky, image);
      continue;
    }
    const std::string all = contents(file->file);
    const std::size_t unsynced = all.size() - file->synced.size();
    image[folder / name] =
        reached() ? all.substr(0, all.size() - random_() % (unsynced + 1)) : file->synced;
  }
}

Disk::Image Disk::survivors() {
  Image image;
  add_survivors(root_, random_() % 3 != 0, image);
  return image;
}

// The names are the linker's.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

ssize_t __real_pwrite(int fd, const void* bytes, size_t size, off_t offset);
int __real_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags);
int __real_renameat2(int from_folder, const char* from, int to_folder, const char* to,
                     unsigned flags);
int __real_link(const char* from, const char* to);
int __real_rename(const char* from, const char* to);
int __real_unlink(const char* path);

int __wrap_fsync(int fd) {
  const fs::path path = fs::read_symlink(path_of(fd));
  if (fails(path)) return -1;
  if (Disk* disk = current_disk) disk->note_sync(fd, path);
  return 0;
}

ssize_t __wrap_pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  if (!fails(fs::read_symlink(path_of(fd)), true)) return __real_pwrite(fd, bytes, size, offset);
  const int error = errno;
  __real_pwrite(fd, bytes, size / 2, offset);
  errno = error;
  return -1;
}

int __wrap_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return fails(to) ? -1 : __real_linkat(from_folder, from, to_folder, to, flags);
}

int __wrap_renameat2(int from_folder, const char* from, int to_folder, const char* to,
                     unsigned flags) {
  if (Cluster::of(to) != nullptr) {
    errno = EINVAL;
    return -1;
  }
  return fails(to) ? -1 : __real_renameat2(from_folder, from, to_folder, to, flags);
}

int __wrap_link(const char* from, const char* to) {
  if (fs::path(from).filename() == ".") return __real_link(from, to);  // It only looks `to` up.
  const int result = fails(to) ? -1 : __real_link(from, to);
  note_change(to);
  return result;
}

int __wrap_rename(const char* from, const char* to) {
  const int result = fails(to) ? -1 : __real_rename(from, to);
  note_change(from);
  note_change(to);
  return result;
}

int __wrap_unlink(const char* path) {
  const int result = fails(path) ? -1 : __real_unlink(path);
  note_change(path);
  return result;
}

// Only this class says what is durable, so the real disk is never waited for.
int __wrap_sync_file_range(int /*fd*/, off_t /*offset*/, off_t /*size*/, unsigned /*flags*/) {
  return 0;
}

// mdsio::sleep_interruptibly(). Waiting before a retry would take most of the test's time.
void __wrap__ZN5mdsio19sleep_interruptiblyENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE(
    std::chrono::milliseconds /*duration*/) {
  check_interrupt();
  std::this_thread::yield();
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace mdsio::test
