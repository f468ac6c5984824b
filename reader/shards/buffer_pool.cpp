#include "reader/shards/buffer_pool.h"

#include <algorithm>
#include <utility>

namespace mdsio {
namespace {

// Below this, malloc reuses memory well enough.
constexpr std::size_t kSmallestPooled = 32 << 10;
constexpr std::size_t kMaxSpareBytes = 256 << 20;
constexpr std::size_t kMaxSpares = 64;

// Leaves room for the next request, which is seldom of just the same size.
std::size_t with_slack(std::size_t size) { return size + size / 8; }

}  // namespace

std::shared_ptr<Buffer> BufferPool::take(std::size_t size) {
  if (size < kSmallestPooled) return std::make_shared<Buffer>(size);
  auto buffer = std::make_unique<Buffer>();
  {
    const std::lock_guard lock(mutex_);
    const auto fit = std::find_if(spare_.rbegin(), spare_.rend(), [&](const Buffer& spare) {
      return spare.capacity() >= size && spare.capacity() / 2 <= size;
    });
    if (fit != spare_.rend()) {
      *buffer = std::move(*fit);
      spare_bytes_ -= buffer->capacity();
      spare_.erase(std::next(fit).base());
    }
  }
  if (buffer->capacity() == 0) buffer->reserve(with_slack(size));
  buffer->resize(size);
  return {buffer.release(), [home = weak_from_this()](Buffer* used) {
            const std::unique_ptr<Buffer> owned(used);
            if (const auto pool = home.lock()) pool->give_back(std::move(*owned));
          }};
}

void BufferPool::give_back(Buffer buffer) {
  if (generation_ != fork_generation()) return;
  std::vector<Buffer> dropped;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  if (users_ == 0) return;
  spare_bytes_ += buffer.capacity();
  spare_.push_back(std::move(buffer));
  while (spare_bytes_ > kMaxSpareBytes || spare_.size() > kMaxSpares) {
    spare_bytes_ -= spare_.front().capacity();
    dropped.push_back(std::move(spare_.front()));
    spare_.erase(spare_.begin());
  }
}

BufferPool::Use::Use(std::shared_ptr<BufferPool> pool) : pool_(std::move(pool)) {
  const std::lock_guard lock(pool_->mutex_);
  ++pool_->users_;
}

BufferPool::Use::~Use() {
  std::vector<Buffer> dropped;
  const std::lock_guard lock(pool_->mutex_);
  if (--pool_->users_ != 0) return;
  dropped.swap(pool_->spare_);
  pool_->spare_bytes_ = 0;
}

}  // namespace mdsio
