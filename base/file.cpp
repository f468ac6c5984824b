#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <mdsio/error.h>

#include "base/platform.h"
#include "base/random.h"
#include "base/text.h"

namespace mdsio {
namespace {

int open_fd(const std::filesystem::path& path, int flags) {
  return TEMP_FAILURE_RETRY(::open(path.c_str(), flags | O_CLOEXEC, 0666));
}

}  // namespace

std::filesystem::path temporary_in(const std::filesystem::path& folder) {
  return folder / cat('.', random_token(16), kTemporarySuffix);
}

std::filesystem::path nearest_existing(std::filesystem::path path) {
  while (path.has_relative_path() && ::access(path.c_str(), F_OK) != 0) path = path.parent_path();
  return path;
}

void throw_system_error(int error, const std::filesystem::path& path, std::string_view action) {
  const std::string message =
      cat(path.string(), ": cannot ", action, ": ", std::generic_category().message(error));
  if (error == ENOENT) throw NotFound(message);
  if (error == EACCES || error == EPERM || error == EROFS) throw AccessDenied(message);
  if (error == ENOSPC || error == EDQUOT) throw DiskFull(message);
  throw StoreError(message);
}

File::File(std::filesystem::path path, int flags)
    : fd_(open_fd(path, flags)), path_(std::move(path)) {
  if (fd_ < 0) throw_system_error(errno, path_, "open");
}

std::optional<File> File::open_if_exists(const std::filesystem::path& path, int flags) {
  const int fd = open_fd(path, flags);
  if (fd >= 0) return File(fd, path);
  if (errno == ENOENT) return std::nullopt;
  throw_system_error(errno, path, "open");
}

File File::scratch(const std::filesystem::path& folder) {
  if (const int fd = open_fd(folder, O_TMPFILE | O_RDWR); fd >= 0) return {fd, folder};
  const bool is_on_fuse = mount_kind(folder.c_str()) == MountKind::kFuse;
  File file(temporary_in(is_on_fuse ? std::filesystem::temp_directory_path() : folder),
            O_CREAT | O_EXCL | O_RDWR);
  ::unlink(file.path().c_str());
  return file;
}

File::File(File&& other) noexcept
    : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (fd_ >= 0) ::close(fd_);
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(fd_, &status) != 0) throw_system_error(errno, path_, "stat");
  return status.st_size;
}

std::size_t File::read_at(std::uint64_t offset, std::span<char> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pread(fd_, &out[done], out.size() - done, offset + done));
    if (count < 0) throw_system_error(errno, path_, "read");
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::read(std::uint64_t offset, std::uint64_t length, const ByteSink& sink) const {
  Buffer chunk(std::min<std::uint64_t>(length, 1 << 20));
  while (length != 0) {
    const std::size_t count = read_at(offset, {chunk.data(), std::min(length, chunk.size())});
    if (count == 0) break;
    sink({chunk.data(), count});
    offset += count;
    length -= count;
  }
}

void File::write_at(std::uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pwrite(fd_, bytes.data(), bytes.size(), offset));
    if (count < 0) throw_system_error(errno, path_, "write");
    bytes.remove_prefix(count);
    offset += count;
  }
}

void File::sync() const {
  if (TEMP_FAILURE_RETRY(::fsync(fd_)) != 0 && errno != EINVAL && !is_unsupported(errno)) {
    throw_system_error(errno, path_, "sync");
  }
  // Mounts of buckets upload a file whenever one of its descriptors is closed.
  const int copy = ::fcntl(fd_, F_DUPFD_CLOEXEC, 0);
  if (copy < 0 || ::close(copy) != 0) throw_system_error(errno, path_, "write");
}

}  // namespace mdsio
