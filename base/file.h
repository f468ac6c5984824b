// An open local file. Failures throw a StoreError that names the path. Reads and writes at an
// offset are thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include <mdsio/buffer.h>
#include <mdsio/error.h>

namespace mdsio {

/// The suffix of temporary files. Only a crash leaves one behind.
inline constexpr std::string_view kTemporarySuffix = ".mdsio-tmp";

/// A name in `folder` that no other writer on any host will choose.
std::filesystem::path temporary_in(const std::filesystem::path& folder);

/// The absolute `path`, or else the nearest folder above it that exists.
std::filesystem::path nearest_existing(std::filesystem::path path);

/// The disk, or the user's quota on it, is full.
class DiskFull : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Throws the StoreError that fits `error`, an errno: "<path>: cannot <action>: <cause>".
[[noreturn]] void throw_system_error(int error, const std::filesystem::path& path,
                                     std::string_view action);

class File {
 public:
  /// `flags` are those of open(2); O_CLOEXEC is added.
  File(std::filesystem::path path, int flags);
  /// Takes over `fd`. `path` is for messages.
  File(int fd, std::filesystem::path path) : fd_(fd), path_(std::move(path)) {}
  /// Returns nothing if the file is missing.
  static std::optional<File> open_if_exists(const std::filesystem::path& path, int flags);
  /// A file that has no name, and so cannot be left behind. It is in `folder`, unless that is a
  /// FUSE mount without such files, which may not allow reading what is being written.
  static File scratch(const std::filesystem::path& folder);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  int fd() const { return fd_; }
  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const;

  /// Fills `out`, or less of it at the end of the file. Returns the number of bytes read.
  std::size_t read_at(std::uint64_t offset, std::span<char> out) const;
  /// Passes up to `length` bytes from `offset` to `sink`, in chunks.
  void read(std::uint64_t offset, std::uint64_t length, const ByteSink& sink) const;
  void write_at(std::uint64_t offset, Bytes bytes) const;
  /// Also reports what a file system reports only when a file is closed.
  void sync() const;

 private:
  int fd_ = -1;
  std::filesystem::path path_;
};

}  // namespace mdsio
