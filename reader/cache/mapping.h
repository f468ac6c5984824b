// A whole file, mapped for reading. Immutable. Whoever reads it must call check_mapped().
#pragma once

#include <utility>

#include <mdsio/buffer.h>

#include "base/file.h"
#include "reader/cache/mapping_guard.h"

namespace mdsio {

class Mapping {
 public:
  /// Maps the first `size` bytes, which must exist. The mapping needs no descriptor, and keeps the
  /// locks of `file` until it ends. Throws StoreError.
  Mapping(const File& file, std::size_t size);
  Mapping(Mapping&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), guard_(std::exchange(other.guard_, nullptr)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(guard_, other.guard_);
    return *this;
  }
  ~Mapping();

  Bytes bytes() const { return bytes_; }
  /// What is not yet in the page cache then arrives in huge pages, where the file system has them.
  void prefer_huge_pages() const;

 private:
  Bytes bytes_;
  GuardedMapping* guard_ = nullptr;
};

/// Whether the file system of `path`, a file that is not empty, can map files.
bool can_map(const std::filesystem::path& path);

/// Reads `part` of a mapped file, so that later reads in any order wait for no disk.
void warm(Bytes part);
/// Has the kernel read it in the background instead.
void warm_in_background(Bytes part);
/// Takes it out of this process's resident memory. It can still be read.
void unload(Bytes part);

}  // namespace mdsio
