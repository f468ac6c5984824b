#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include <mdsio/buffer.h>

#include "base/platform.h"

namespace mdsio {
namespace {

bool is_mapped(std::size_t capacity) { return capacity >= kHugePage; }

std::size_t mapped_size(std::size_t capacity) {
  return (capacity + Buffer::kPadding + page_size() - 1) / page_size() * page_size();
}

// Huge pages need aligned addresses, so this maps extra and unmaps both ends.
char* map_aligned(std::size_t size) {
  void* raw =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) return nullptr;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(raw) % kHugePage;
  char* start = static_cast<char*>(raw) + lead;
  if (lead != 0) munmap(raw, lead);
  munmap(start + size, kHugePage - lead);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Buffer::~Buffer() {
  if (is_mapped(capacity_)) {
    munmap(data_, mapped_size(capacity_));
  } else {
    std::free(data_);
  }
}

void Buffer::reserve(std::size_t capacity) {
  if (capacity <= capacity_ && data_ != nullptr) return;
  if (capacity > PTRDIFF_MAX) throw std::bad_alloc();
  Buffer larger;
  larger.data_ = is_mapped(capacity) ? map_aligned(mapped_size(capacity))
                                     : static_cast<char*>(std::malloc(capacity + kPadding));
  if (larger.data_ == nullptr) throw std::bad_alloc();
  larger.capacity_ = capacity;
  larger.size_ = size_;
  if (size_ != 0) std::memcpy(larger.data_, data_, size_);
  swap(larger);
}

void Buffer::resize(std::size_t size) {
  if (size > capacity_ || data_ == nullptr) reserve(std::max(size, capacity_ * 2));
  size_ = size;
}

void Buffer::append(Bytes bytes) {
  if (bytes.empty()) return;
  const std::size_t at = size_;
  resize(at + bytes.size());
  std::memcpy(data_ + at, bytes.data(), bytes.size());
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
}

}  // namespace mdsio
