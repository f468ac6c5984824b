// Reuses large buffers, because fresh pages cost more than filling them. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <mdsio/buffer.h>

#include "base/fork.h"

namespace mdsio {

/// Gives part of a buffer its pages with one call, ahead of writing to it.
void fault_in(Buffer& buffer, std::size_t offset, std::size_t size);

/// Must be owned by a shared_ptr. Its buffers may outlive it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  /// `size` uninitialised bytes, which come back here when the last pointer to them goes.
  /// Fresh pages are faulted in, unless the buffer `is_sparse`: it may be written only in part.
  std::shared_ptr<Buffer> take(std::size_t size, bool is_sparse = false);

  /// Buffers are kept for reuse only while one of these lives, so an idle dataset holds none.
  class Use {
   public:
    explicit Use(std::shared_ptr<BufferPool> pool);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    std::shared_ptr<BufferPool> pool_;
  };

 private:
  void give_back(Buffer buffer);

  ForkGuard fork_guard_;
  std::mutex mutex_;
  std::vector<Buffer> spare_;  // The most recently used last.
  std::size_t spare_bytes_ = 0;
  std::size_t users_ = 0;
};

}  // namespace mdsio
