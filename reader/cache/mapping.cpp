#include "reader/cache/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/platform.h"
#include "base/wait.h"

namespace mdsio {
namespace {

void advise(Bytes part, int advice) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(part.data()) % page_size();
  madvise(const_cast<char*>(part.data()) - lead, part.size() + lead, advice);
}

}  // namespace

Mapping::Mapping(const File& file, std::size_t size) {
  const void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.fd(), 0);
  if (start == MAP_FAILED) throw_system_error(errno, file.path(), "map");
  bytes_ = {static_cast<const char*>(start), size};
  guard_ = begin_guard(bytes_, file.path());
}

Mapping::~Mapping() {
  if (guard_ == nullptr) return;
  end_guard(guard_);
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool can_map(const std::filesystem::path& path) {
  const auto file = File::open_if_exists(path, O_RDONLY | O_NONBLOCK);
  if (!file) return true;
  void* start = mmap(nullptr, 1, PROT_READ, MAP_SHARED, file->fd(), 0);
  return start == MAP_FAILED ? errno == ENOMEM : munmap(start, 1) == 0;
}

void warm(Bytes part) {
  // The kernel maps this much around each page fault. Touching is quicker than MADV_POPULATE_READ,
  // which walks every page.
  constexpr std::size_t kFaultAround = 64 << 10;
  constexpr std::size_t kBetweenChecks = 4 << 20;
  const volatile char* data = part.data();
  for (std::size_t at = 0; at < part.size(); at += kFaultAround) {
    if (at % kBetweenChecks == 0) check_interrupt();
    [[maybe_unused]] const char touched = data[at];
  }
}

void warm_in_background(Bytes part) {
  constexpr std::size_t kReadAhead = 128 << 10;  // One call is sure to read only this much.
  for (std::size_t at = 0; at < part.size(); at += kReadAhead) {
    advise(part.substr(at, kReadAhead), MADV_WILLNEED);
  }
}

void unload(Bytes part) { advise(part, MADV_DONTNEED); }

void Mapping::prefer_huge_pages() const { advise(bytes_, MADV_HUGEPAGE); }

}  // namespace mdsio
