// A whole file, mapped for reading. Immutable.
#pragma once

#include <utility>

#include <mdsio/buffer.h>

#include "base/file.h"

namespace mdsio {

class Mapping {
 public:
  /// Maps the first `size` bytes, which must exist. The mapping needs no descriptor, and keeps the
  /// locks of `file` until it ends. Throws StoreError.
  Mapping(const File& file, std::size_t size);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  Bytes bytes() const { return bytes_; }
  /// Reads the file from start to end, so that later reads in any order wait for no disk.
  void warm() const;

 private:
  Bytes bytes_;
};

}  // namespace mdsio
