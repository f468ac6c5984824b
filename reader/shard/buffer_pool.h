// Reuses large buffers, because fresh pages cost more than filling them. Thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <mdsio/buffer.h>

#include "base/fork.h"

namespace mdsio {

/// Uninitialised bytes, and what keeps them alive.
struct PieceBuffer {
  std::span<char> bytes;
  std::shared_ptr<void> owner;

  Bytes view() const { return {bytes.data(), bytes.size()}; }
};

/// Must be owned by a shared_ptr. Its buffers may outlive it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  /// `size` uninitialised bytes, which come back here when the last pointer to them goes.
  /// Fresh pages are faulted in, unless the buffer `is_sparse`: it may be written only in part.
  std::shared_ptr<Buffer> take(std::size_t size, bool is_sparse = false);

  /// The same for a piece. Pieces are smaller than a huge page, so several share one.
  PieceBuffer take_piece(std::size_t size);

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
  /// A free part of a huge page. It does not keep the page, which goes once all its parts are free.
  struct Part {
    char* data = nullptr;
    std::weak_ptr<Buffer> page;
  };

  void give_back(Buffer buffer);
  void give_back(Part part, std::size_t size_class);

  ForkGuard fork_guard_;
  std::mutex mutex_;
  std::vector<Buffer> spare_;  // The most recently used last.
  std::size_t spare_bytes_ = 0;
  std::array<std::vector<Part>, 4> spare_parts_;  // Of 128 KiB, 256 KiB, 512 KiB and 1 MiB.
  std::size_t users_ = 0;
};

}  // namespace mdsio
