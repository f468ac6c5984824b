#include "reader/shard/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <ctime>
#include <utility>

#include "base/platform.h"

namespace mdsio {
namespace {

// Below this, malloc reuses memory well enough.
constexpr std::size_t kSmallestPooled = 32 << 10;
constexpr std::size_t kMaxSpareBytes = 96 << 20;
constexpr std::size_t kSmallestPart = 128 << 10;
constexpr std::size_t kMaxSpares = 64;

// Leaves room for the next request, which is seldom of just the same size.
std::size_t with_slack(std::size_t size) { return size + size / 8; }

std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Gives a buffer its pages ahead of writing to it.
//
// A huge page usually comes ten times as fast as its 512 small ones. But where the kernel must
// compact memory for it, or a virtual machine must get it back from its host, it is several times
// slower than they are, and the rest of the buffer is then made of small pages.
void fault_in(Buffer& buffer, std::size_t size) {
  // A call that is quicker than kFaulted had nothing to do, and does not count.
  constexpr std::chrono::microseconds kFaulted{30}, kSlow{1500};
  constexpr int kSlowInARow = 3;
  thread_local int slow = 0;
  constexpr int kPopulateWrite = 23;  // Linux 5.14 has it; on older kernels the first write faults.
  if (buffer.capacity() < kHugePage) return;
  for (std::size_t at = 0; at < size; at += kHugePage) {
    const auto start = thread_time();
    madvise(buffer.data() + at, std::min(kHugePage, size - at), kPopulateWrite);
    if (const auto took = thread_time() - start; took > kFaulted)
      slow = took > kSlow ? slow + 1 : 0;
    if (slow == kSlowInARow) {
      slow = 0;
      madvise(buffer.data(), buffer.capacity(), MADV_NOHUGEPAGE);
    }
  }
}

}  // namespace

std::shared_ptr<Buffer> BufferPool::take(std::size_t size, bool is_sparse) {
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
  if (buffer->capacity() == 0) {
    buffer->reserve(with_slack(size));
    if (!is_sparse) fault_in(*buffer, size);
  }
  buffer->resize(size);
  return {buffer.release(), [owner = weak_from_this()](Buffer* used) {
            const std::unique_ptr<Buffer> owned(used);
            if (const auto pool = owner.lock()) pool->give_back(std::move(*owned));
          }};
}

PieceBuffer BufferPool::take_piece(std::size_t size) {
  const std::size_t size_class = std::bit_width((size - 1) / kSmallestPart);
  if (size <= kSmallestPart / 2 || size_class >= spare_parts_.size()) {
    const std::shared_ptr<Buffer> buffer = take(size, /*is_sparse=*/size > kMaxSpareBytes);
    return {{buffer->data(), size}, buffer};
  }
  char* data = nullptr;
  std::shared_ptr<Buffer> page;
  {
    const std::lock_guard lock(mutex_);
    for (std::vector<Part>& spare = spare_parts_[size_class]; !page && !spare.empty();
         spare.pop_back()) {
      data = spare.back().data;
      page = spare.back().page.lock();
    }
  }
  if (!page) {
    page = take(kHugePage);
    data = page->data();
    const std::size_t step = kSmallestPart << size_class;
    for (std::size_t at = step; at < kHugePage; at += step)
      give_back({data + at, page}, size_class);
  }
  return {{data, size}, {data, [owner = weak_from_this(), page, size_class](char* part) {
                           if (const auto pool = owner.lock())
                             pool->give_back({part, page}, size_class);
                         }}};
}

void BufferPool::give_back(Part part, std::size_t size_class) {
  if (fork_guard_.is_inherited()) return;
  const std::lock_guard lock(mutex_);
  std::vector<Part>& spare = spare_parts_[size_class];
  if (spare.size() == spare.capacity()) {
    std::erase_if(spare, [](const Part& each) { return each.page.expired(); });
    spare.reserve(2 * spare.size() + 16);
  }
  spare.push_back(std::move(part));
}

void BufferPool::give_back(Buffer buffer) {
  if (fork_guard_.is_inherited()) return;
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
