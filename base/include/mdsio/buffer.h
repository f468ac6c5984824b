// Bytes, borrowed and owned.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace mdsio {

/// Borrowed bytes.
using Bytes = std::string_view;

/// Receives bytes in consecutive chunks. A chunk is valid only during the call.
using ByteSink = std::function<void(Bytes)>;

/// Owned bytes that start out uninitialised. A large buffer is page-aligned and asks for huge
/// pages, because page faults cost more than the copy that fills it. Not thread-safe.
class Buffer {
 public:
  /// This many readable bytes follow the capacity, for SIMD parsers that read past the end.
  static constexpr std::size_t kPadding = 64;

  Buffer() = default;
  explicit Buffer(std::size_t size) { resize(size); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  char* data() { return data_; }
  const char* data() const { return data_; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  Bytes view() const { return {data_, size_}; }

  /// These keep the contents but may move them. None of them frees capacity.
  void reserve(std::size_t capacity);
  void resize(std::size_t size);
  void append(Bytes bytes);

 private:
  void swap(Buffer& other) noexcept;

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace mdsio
