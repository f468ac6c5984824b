#include "store/local/durable_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>

#include "base/platform.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

void sync_folder(const fs::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

// Writes the full chunks of a large file with direct I/O, and returns the bytes written. They must
// reach the disk anyway, and filling the page cache costs several times the copy and evicts what
// others are reading.
std::uint64_t write_directly(const File& file, const Payload& data) {
  constexpr std::size_t kChunkBytes = 4 << 20;
  if (data.size() < 2 * kChunkBytes || !enable_direct_io(file.fd())) return 0;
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
  if (disable_direct_io(file.fd()) != 0) throw_system_error(errno, file.path(), "write");
  return offset;
}

void write_and_sync(const File& file, const Payload& data) {
  std::uint64_t offset = write_directly(file, data);
  data.read({.offset = offset}, [&](Bytes bytes) {
    check_interrupt();
    file.write_at(offset, bytes);
    // The disk writes these bytes while the next are copied.
    start_writeback(file.fd(), offset, bytes.size());
    offset += bytes.size();
  });
  file.sync();
}

bool was_created(int result, const fs::path& path) {
  if (result != 0 && errno != EEXIST) throw_system_error(errno, path, "create");
  return result == 0;
}

// Nothing if the file system has no unnamed files, or cannot name them.
std::optional<bool> create_unnamed(const fs::path& path, const Payload& data) {
  const int fd = open_unnamed(path.parent_path().c_str());
  if (fd < 0) return std::nullopt;
  const File file(fd, path);
  write_and_sync(file, data);
  const int result = link_unnamed(file.fd(), path.c_str());
  if (result != 0 && is_unsupported(errno)) return std::nullopt;
  if (!was_created(result, path)) return false;
  file.sync();  // The link count changed.
  return true;
}

bool create_through_temporary(const fs::path& path, const Payload& data) {
  const TemporaryFile temporary(path.parent_path());
  write_and_sync(temporary.create(), data);
  return was_created(rename_if_absent(temporary.name(), path.c_str()), path);
}

// The mount of a bucket shows the bytes only once they are all there. Elsewhere a crash can leave a
// part of the file, but no index names a shard before it is whole.
bool create_in_place(const fs::path& path, const Payload& data) {
  const int fd = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (!was_created(std::min(fd, 0), path)) return false;
  try {
    write_and_sync(File(fd, path), data);
  } catch (...) {
    ::unlink(path.c_str());
    throw;
  }
  return true;
}

void write_replacement(const File& file, const fs::path& replaced, Bytes data) {
  if (struct stat old{}; ::stat(replaced.c_str(), &old) == 0)
    ::fchmod(file.fd(), old.st_mode & 0777);
  write_and_sync(file, BytesPayload(data));
}

}  // namespace

TemporaryFile::~TemporaryFile() {
  if (!is_kept_) ::unlink(path_.c_str());
}

File TemporaryFile::create() const { return {path_, O_CREAT | O_EXCL | O_WRONLY}; }

void make_folder(const fs::path& folder) {
  if (::access(folder.c_str(), F_OK) == 0) return;
  make_folder(folder.parent_path());
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
    throw_system_error(errno, folder, "make the folder");
  }
}

bool link_durably(const File& file, const fs::path& path) {
  file.sync();
  if (link_unnamed(file.fd(), path.c_str()) != 0) return false;
  file.sync();
  sync_path(path);
  return true;
}

// 1. Write a file that has no name yet, or a temporary one, and sync it.
// 2. Give it its name, which fails if the name is taken.
// 3. Sync the folders.
bool create_durably(const fs::path& path, const Payload& data,
                    const std::function<FileSystem()>& file_system) {
  make_folder(path.parent_path());
  std::optional<bool> is_created = create_unnamed(path, data);
  if (!is_created) {
    is_created = file_system().names_exclusively ? create_through_temporary(path, data)
                                                 : create_in_place(path, data);
  }
  if (!*is_created) return false;
  sync_path(path);
  return true;
}

// 1. Write the temporary file and sync it.
// 2. Rename it over the old file.
// 3. Sync the folder.
bool replace_durably(const fs::path& path, const fs::path& temporary, Bytes data) {
  if (const auto file = File::open_if_exists(temporary, O_WRONLY)) {
    write_replacement(*file, path, data);
  } else {
    return false;
  }
  if (::rename(temporary.c_str(), path.c_str()) != 0) {
    if (errno == ENOENT || errno == ESTALE) return false;
    throw_system_error(errno, path, "replace");
  }
  sync_folder(path.parent_path());
  return true;
}

void replace_unlocked(const fs::path& path, Bytes data) {
  TemporaryFile temporary(path.parent_path());
  write_replacement(temporary.create(), path, data);
  if (::rename(temporary.name(), path.c_str()) != 0) {
    // On a disk, EPERM is about the file's owner.
    const int error = errno;
    if ((!is_unsupported(error) && error != EXDEV) ||
        (error == EPERM && mount_kind(path.c_str()) != MountKind::kFuse)) {
      throw_system_error(error, path, "replace");
    }
    const File file(path, O_WRONLY | O_TRUNC);
    try {
      write_and_sync(file, BytesPayload(data));
    } catch (const Error& failure) {
      temporary.keep();
      throw StoreError(cat(failure.what(),
                           ". This file system cannot rename, so the file may now be ",
                           "cut short. Its new contents are in ", temporary.name()));
    }
  }
  sync_folder(path.parent_path());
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
