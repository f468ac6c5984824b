#include "tests/cpp/model/cluster.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstdarg>

#include "base/text.h"

namespace fs = std::filesystem;

// The names are the linker's.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
int __real_open(const char* path, int flags, ...);
int __real_stat(const char* path, struct stat* status);
int __real_statfs(const char* path, struct statfs* mount);
int __real_flock(int fd, int operation);
int __real_uname(utsname* system);
int __real_mkdir(const char* path, mode_t mode);
}

namespace mdsio::test {
namespace {

std::atomic<Cluster*> current_cluster = nullptr;

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

Cluster::Cluster(const fs::path& root) : root_(fs::canonical(root)) { current_cluster = this; }

Cluster::~Cluster() { current_cluster = nullptr; }

void Cluster::run_on(std::optional<unsigned> host) {
  const std::lock_guard lock(mutex_);
  host_ = host;
}

void Cluster::restart() {
  const std::lock_guard lock(mutex_);
  caches_.clear();
}

std::optional<unsigned> Cluster::running_host() {
  Cluster* cluster = current_cluster;
  if (cluster == nullptr) return std::nullopt;
  const std::lock_guard lock(cluster->mutex_);
  return cluster->host_;
}

Cluster* Cluster::of(const fs::path& path) {
  Cluster* cluster = current_cluster;
  return running_host() && path.native().starts_with(cluster->root_.native()) ? cluster : nullptr;
}

std::shared_ptr<const Cluster::Name> Cluster::look_up(const fs::path& path) {
  const std::lock_guard lock(mutex_);
  Folder& folder = caches_[{host_.value_or(kHosts), path.parent_path()}];
  if (const auto known = folder.find(path.filename()); known != folder.end()) return known->second;
  const auto name = std::make_shared<Name>();
  if (const int fd = __real_open(path.c_str(), O_RDONLY | O_CLOEXEC); fd >= 0) {
    name->file.emplace(fd, path);
    if (::fstat(fd, &name->status) != 0 || S_ISDIR(name->status.st_mode)) return nullptr;
  }
  return folder[path.filename()] = name;
}

void Cluster::revalidate(const fs::path& folder) {
  const std::lock_guard lock(mutex_);
  caches_.erase({host_.value_or(kHosts), (folder / "name").parent_path()});
}

void note_change(const fs::path& path) {
  const int error = errno;
  if (Cluster* cluster = Cluster::of(path)) cluster->revalidate(path.parent_path());
  errno = error;
}

extern "C" {

int __wrap_open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = is_unnamed || (flags & O_CREAT) != 0 ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  Cluster* cluster = Cluster::of(path);
  if (cluster == nullptr) return __real_open(path, flags, mode);
  if (is_unnamed) return fail_with(EOPNOTSUPP);
  if ((flags & O_DIRECTORY) != 0) {
    cluster->revalidate(path);
  } else if ((flags & O_ACCMODE) == O_RDONLY) {
    if (const auto name = cluster->look_up(path)) {
      if (!name->file) return fail_with(ENOENT);
      return __real_open(cat("/proc/self/fd/", name->file->fd()).c_str(), flags);
    }
  }
  const int fd = __real_open(path, flags, mode);
  if ((flags & O_CREAT) != 0) note_change(path);
  return fd;
}

int __wrap_stat(const char* path, struct stat* status) {
  Cluster* cluster = Cluster::of(path);
  const auto name = cluster == nullptr ? nullptr : cluster->look_up(path);
  if (!name) return __real_stat(path, status);
  *status = name->status;
  return name->file ? 0 : fail_with(ENOENT);
}

int __wrap_mkdir(const char* path, mode_t mode) {
  const int result = __real_mkdir(path, mode);
  note_change(path);
  return result;
}

int __wrap_statfs(const char* path, struct statfs* mount) {
  const int result = __real_statfs(path, mount);
  if (Cluster::of(path) != nullptr) mount->f_type = NFS_SUPER_MAGIC;
  return result;
}

// Each host has one writer at a time.
int __wrap_flock(int fd, int operation) {
  return Cluster::running_host() ? 0 : __real_flock(fd, operation);
}

int __wrap_uname(utsname* system) {
  const int result = __real_uname(system);
  if (const auto host = Cluster::running_host())
    system->nodename[0] = static_cast<char>('A' + *host);
  return result;
}

// The constructor of std::filesystem::directory_iterator, which opens the folder within its
// library.
void __real__ZNSt10filesystem7__cxx1118directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code(
    void* self, const fs::path& folder, fs::directory_options options, std::error_code* error);
void __wrap__ZNSt10filesystem7__cxx1118directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code(
    void* self, const fs::path& folder, fs::directory_options options, std::error_code* error) {
  if (Cluster* cluster = Cluster::of(folder)) cluster->revalidate(folder);
  __real__ZNSt10filesystem7__cxx1118directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code(
      self, folder, options, error);
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace mdsio::test
