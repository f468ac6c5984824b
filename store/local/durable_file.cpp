#include "store/local/durable_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

void sync_folder(const fs::path& folder) {
  const File file(folder, O_RDONLY | O_DIRECTORY);
  // EINVAL means that this file system cannot sync a folder.
  if (TEMP_FAILURE_RETRY(::fsync(file.fd())) != 0 && errno != EINVAL) {
    throw_system_error(errno, folder, "sync");
  }
}

// Writes the full chunks of a large file with direct I/O, and returns the bytes written. They must
// reach the disk anyway, and filling the page cache costs several times the copy and evicts what
// others are reading.
std::uint64_t write_directly(const File& file, const Payload& data) {
  constexpr std::size_t kChunkBytes = 4 << 20;
  struct statfs disk{};
  if (data.size() < 2 * kChunkBytes || ::fstatfs(file.fd(), &disk) != 0 ||
      (disk.f_type != EXT4_SUPER_MAGIC && disk.f_type != XFS_SUPER_MAGIC) ||
      ::fcntl(file.fd(), F_SETFL, O_DIRECT) != 0) {
    return 0;
  }
  Buffer chunk(kChunkBytes);
  std::uint64_t offset = 0;
  for (; offset + kChunkBytes <= data.size(); offset += kChunkBytes) {
    check_interrupt();
    chunk.resize(0);
    data.read({offset, kChunkBytes}, [&](Bytes bytes) { chunk.append(bytes); });
    const ssize_t count =
        ::pwrite(file.fd(), chunk.data(), kChunkBytes, static_cast<off_t>(offset));
    // The buffered write continues from here, and reports the error if it persists.
    if (count != static_cast<ssize_t>(kChunkBytes)) break;
  }
  if (::fcntl(file.fd(), F_SETFL, 0) != 0) throw_system_error(errno, file.path(), "write");
  return offset;
}

void write_and_sync(const File& file, const Payload& data) {
  std::uint64_t offset = write_directly(file, data);
  data.read({.offset = offset}, [&](Bytes bytes) {
    check_interrupt();
    file.write_at(offset, bytes);
    // The disk writes these bytes while the next are copied.
    ::sync_file_range(file.fd(), offset, bytes.size(), SYNC_FILE_RANGE_WRITE);
    offset += bytes.size();
  });
  file.sync();
}

// A named file that is removed again unless it was renamed.
class Temporary {
 public:
  explicit Temporary(const fs::path& target) : path_(temporary_in(target.parent_path())) {}
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary() { ::unlink(path_.c_str()); }

  const char* name() const { return path_.c_str(); }
  File create() const { return {path_, O_CREAT | O_EXCL | O_WRONLY}; }

 private:
  fs::path path_;
};

bool named(int result, const fs::path& path) {
  if (result != 0 && errno != EEXIST) throw_system_error(errno, path, "create");
  return result == 0;
}

// For file systems without unnamed files.
bool create_through_temporary(const fs::path& path, const Payload& data) {
  const Temporary temporary(path);
  write_and_sync(temporary.create(), data);
  int result = ::renameat2(AT_FDCWD, temporary.name(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE);
  if (result != 0 && (errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP)) {
    result = ::link(temporary.name(), path.c_str());
  }
  return named(result, path);
}

int link_unnamed(const File& file, const fs::path& path) {
  const std::string handle = cat("/proc/self/fd/", file.fd());
  return ::linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
}

bool create_unsynced_name(const fs::path& path, const Payload& data) {
  static const bool can_name = ::access("/proc/self/fd", X_OK) == 0;
  const int fd =
      can_name ? ::open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
  if (fd < 0) return create_through_temporary(path, data);
  const File file(fd, path);
  write_and_sync(file, data);
  if (!named(link_unnamed(file, path), path)) return false;
  file.sync();  // The link count changed.
  return true;
}

}  // namespace

void make_folder(const fs::path& folder) {
  if (::access(folder.c_str(), F_OK) == 0) return;
  make_folder(folder.parent_path());
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
    throw_system_error(errno, folder, "make the folder");
  }
}

bool link_durably(const File& file, const fs::path& path) {
  file.sync();
  if (link_unnamed(file, path) != 0) return false;
  file.sync();
  sync_path(path);
  return true;
}

// 1. Write a file that has no name yet, and sync it.
// 2. Give it its name, which fails if the name is taken.
// 3. Sync the folders.
bool create_durably(const fs::path& path, const Payload& data) {
  make_folder(path.parent_path());
  if (!create_unsynced_name(path, data)) return false;
  sync_path(path);
  return true;
}

// 1. Write the temporary file and sync it.
// 2. Rename it over the old file.
// 3. Sync the folder.
bool replace_durably(const fs::path& path, const fs::path& temporary, Bytes data) {
  if (const auto file = File::open_if_exists(temporary, O_WRONLY)) {
    if (struct stat old{}; ::stat(path.c_str(), &old) == 0)
      ::fchmod(file->fd(), old.st_mode & 0777);
    write_and_sync(*file, BytesPayload(data));
  } else {
    return false;
  }
  if (::rename(temporary.c_str(), path.c_str()) != 0) {
    if (errno == ENOENT) return false;
    throw_system_error(errno, path, "replace");
  }
  sync_folder(path.parent_path());
  return true;
}

bool replace_durably(const fs::path& path, Bytes data) {
  const Temporary temporary(path);
  temporary.create();
  return replace_durably(path, temporary.name(), data);
}

// Syncs every folder on the path, because the process that made one may have died before syncing
// it. That is quick if nothing is pending. Stops at a folder that we cannot read and write.
void sync_path(const fs::path& path) {
  sync_folder(path.parent_path());
  for (fs::path above = path.parent_path(); above != above.root_path();) {
    above = above.parent_path();
    if (::access(above.c_str(), R_OK | W_OK) != 0) break;
    sync_folder(above);
  }
}

}  // namespace mdsio
