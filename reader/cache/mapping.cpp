#include "reader/cache/mapping.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/wait.h"

namespace mdsio {

Mapping::Mapping(const File& file, std::size_t size) {
  const void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.fd(), 0);
  if (start == MAP_FAILED) throw_system_error(errno, file.path(), "map");
  bytes_ = {static_cast<const char*>(start), size};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void Mapping::warm() const {
  // The kernel maps this much around each page fault. Touching is quicker than MADV_POPULATE_READ,
  // which walks every page.
  constexpr std::size_t kFaultAround = 64 << 10;
  constexpr std::size_t kBetweenChecks = 4 << 20;
  // What is not yet in the page cache then arrives in huge pages, where the file system has them.
  madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_HUGEPAGE);
  const volatile char* data = bytes_.data();
  for (std::size_t at = 0; at < bytes_.size(); at += kFaultAround) {
    if (at % kBetweenChecks == 0) check_interrupt();
    [[maybe_unused]] const char touched = data[at];
  }
}

}  // namespace mdsio
