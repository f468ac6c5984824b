#include "reader/cache/cache_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/text.h"
#include "format/hash.h"
#include "format/pieces.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kSealAt = 0, kTrailerChecksumAt = 8, kTrailerSizeAt = 16, kChecksumsAt = 24;
constexpr std::uint64_t kAlignment = 64;

// Users share a lock on the first byte. Whoever fills a block locks one of the bytes after it.
constexpr std::uint64_t kUseLock = 0, kBlockLocks = 1;

constexpr int kOpenFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;

struct stat status_of(const File& file) {
  struct stat status{};
  if (::fstat(file.fd(), &status) != 0) throw_system_error(errno, file.path(), "stat");
  return status;
}

void remove_file(const fs::path& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw_system_error(errno, path, "remove");
}

}  // namespace

CacheLayout::CacheLayout(const ShardEntry& shard)
    : trailer_capacity(shard.zip ? piece_table_bound(shard.raw.bytes) : 0),
      // A table spends at least a checksum on each piece.
      max_blocks(std::max(shard.raw.bytes / kBlockSize + 1, trailer_capacity / 8)),
      trailer_offset(kChecksumsAt + 8 * max_blocks),
      shard_offset((trailer_offset + trailer_capacity + kAlignment - 1) / kAlignment * kAlignment),
      file_size(shard_offset + shard.raw.bytes) {}

CacheFile::CacheFile(const File& file, const CacheLayout& layout)
    : path_(file.path()),
      inode_(status_of(file).st_ino),
      layout_(layout),
      mapping_(file, layout.file_size) {}

std::optional<CacheFile> CacheFile::open(const fs::path& path, const CacheLayout& layout) {
  const auto file = File::open_if_exists(path, kOpenFlags);
  if (!file || !try_lock_bytes(*file, LockKind::kShared, kUseLock, 1)) return std::nullopt;
  const struct stat status = status_of(*file);
  if (status.st_nlink == 0 || static_cast<std::uint64_t>(status.st_size) != layout.file_size) {
    return std::nullopt;
  }
  ::futimens(file->fd(), nullptr);  // Eviction goes by this time.
  return CacheFile(*file, layout);
}

CacheFile CacheFile::create(const fs::path& path, const CacheLayout& layout) {
  remove_file(path);
  const File file(path, kOpenFlags | O_CREAT | O_EXCL);
  try_lock_bytes(file, LockKind::kShared, kUseLock, 1);
  // The head is written out because, on some file systems, reading a hole needs free space.
  file.write_at(0, std::string(layout.shard_offset, '\0'));
  if (::ftruncate(file.fd(), static_cast<off_t>(layout.file_size)) != 0) {
    throw_system_error(errno, path, "write");
  }
  return {file, layout};
}

bool CacheFile::evict(const fs::path& path) {
  auto opened = File::open_if_exists(path, kOpenFlags);
  if (!opened) return true;
  const LockingFile file(std::move(*opened));
  if (!try_lock_bytes(file, LockKind::kExclusive, kUseLock, 1)) return false;
  remove_file(path);
  return true;
}

std::uint64_t CacheFile::word_at(std::uint64_t position) const {
  const auto* word = reinterpret_cast<const std::uint64_t*>(mapping_.bytes().data() + position);
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

std::uint64_t CacheFile::checksum_of(std::size_t block) const {
  return word_at(kChecksumsAt + 8 * block);
}

std::optional<std::string> CacheFile::trailer() const {
  const std::uint64_t stored = word_at(kTrailerChecksumAt), size = word_at(kTrailerSizeAt);
  if (size > layout_.trailer_capacity) return std::nullopt;
  std::string trailer(mapping_.bytes().substr(layout_.trailer_offset, size));
  if (stored != stored_checksum(checksum(trailer))) return std::nullopt;
  return trailer;
}

std::uint64_t CacheFile::seal_for(std::string_view algorithm) const {
  const Bytes checksums = mapping_.bytes().substr(kChecksumsAt, 8 * layout_.max_blocks);
  return stored_checksum(checksum(checksums) ^ checksum(algorithm));
}

bool CacheFile::is_sealed(std::string_view algorithm) const {
  return word_at(kSealAt) == seal_for(algorithm);
}

bool CacheFile::is_truncated() const {
  struct stat status{};
  return ::stat(path_.c_str(), &status) == 0 && status.st_ino == inode_ &&
         static_cast<std::uint64_t>(status.st_size) < layout_.file_size;
}

void CacheFile::discard() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) == 0 && status.st_ino == inode_) ::unlink(path_.c_str());
}

File CacheFile::reopen() const {
  return in_cache([&] {
    File file(path_, kOpenFlags);
    const struct stat status = status_of(file);
    if (status.st_ino != inode_ ||
        static_cast<std::uint64_t>(status.st_size) != layout_.file_size) {
      throw CacheError(cat(path_.string(), ": the file was changed while in use"));
    }
    return file;
  });
}

CacheFile::Editor::Editor(const CacheFile& file) : cached_(file), file_(file.reopen()) {}

bool CacheFile::Editor::try_lock(std::size_t block) const {
  return in_cache(
      [&] { return try_lock_bytes(file_, LockKind::kExclusive, kBlockLocks + block, 1); });
}

bool CacheFile::Editor::try_lock_all() const {
  return in_cache([&] { return try_lock_bytes(file_, LockKind::kExclusive, kBlockLocks, 0); });
}

void CacheFile::Editor::require_progress() const {
  const std::time_t written = in_cache([&] { return status_of(file_).st_mtime; });
  if (std::time(nullptr) - written > kLockTimeout.count()) {
    throw CacheError(cat(file_.path().string(), ": the process that fills it has stopped"));
  }
}

void CacheFile::Editor::write_at(std::uint64_t position, Bytes bytes) const {
  in_cache([&] { file_.write_at(position, bytes); });
}

void CacheFile::Editor::write_word(std::uint64_t position, std::uint64_t word) const {
  write_at(position, {reinterpret_cast<const char*>(&word), sizeof word});
}

void CacheFile::Editor::write(std::uint64_t offset, Bytes bytes) const {
  write_at(cached_.layout_.shard_offset + offset, bytes);
}

void CacheFile::Editor::set_checksum(std::size_t block, std::uint64_t stored) const {
  write_word(kChecksumsAt + 8 * block, stored);
}

void CacheFile::Editor::set_trailer(Bytes trailer) const {
  write_at(cached_.layout_.trailer_offset, trailer);
  write_word(kTrailerSizeAt, trailer.size());
  write_word(kTrailerChecksumAt, stored_checksum(checksum(trailer)));
}

void CacheFile::Editor::seal(std::string_view algorithm) const {
  write_word(kSealAt, cached_.seal_for(algorithm));
}

}  // namespace mdsio
