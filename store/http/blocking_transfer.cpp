#include "store/http/blocking_transfer.h"

#include <deque>
#include <vector>

#include "base/wait.h"
#include "store/http/event_loop.h"

namespace mdsio::net {
namespace {

using Clock = std::chrono::steady_clock;

// Bytes pass between the threads in chunks. The transfer pauses when kMaxChunks of them wait for
// the receiver, and as many are read ahead from a payload.
constexpr std::size_t kChunkSize = 512 << 10;
constexpr std::size_t kMaxChunks = 4;

// The memory of chunks is reused, because page faults cost more than the copy that fills one.
class ChunkPool {
 public:
  /// An empty chunk.
  std::string take() {
    std::string chunk;
    if (const std::lock_guard lock(mutex_); !spare_.empty()) {
      chunk = std::move(spare_.back());
      spare_.pop_back();
    }
    chunk.clear();
    chunk.reserve(kChunkSize);
    return chunk;
  }

  void give_back(std::string chunk) {
    const std::lock_guard lock(mutex_);
    if (spare_.size() < kMaxSpare) spare_.push_back(std::move(chunk));
  }

 private:
  static constexpr std::size_t kMaxSpare = 16;

  std::mutex mutex_;
  std::vector<std::string> spare_;
};

// Passes the bytes of one transfer between the loop's thread and the caller's.
class Handover final : public TransferHandler, public std::enable_shared_from_this<Handover> {
 public:
  /// The caller's side. Returns before the transfer has ended if the receiver wants no more.
  TransferResult serve(const Request& request, Receiver* receiver,
                       const std::shared_ptr<Transfer>& transfer) {
    const std::uint64_t body_size = request.body_size();
    const auto wants_chunk = [&] { return chunks_.size() < kMaxChunks && read_to_ < body_size; };
    std::optional<Response> head;
    for (auto checked = Clock::now();;) {
      if (const auto now = Clock::now(); now - checked >= kPollInterval) {
        check_interrupt();
        checked = now;
      }
      std::unique_lock lock(mutex_);
      wait_interruptibly(changed_, lock,
                         [&] { return head_ || !received_.empty() || result_ || wants_chunk(); });
      if (head_) {
        head = std::exchange(head_, std::nullopt);
        lock.unlock();
        receiver->begin(*head);
      } else if (!received_.empty()) {
        std::string bytes = std::move(received_.front());
        received_.pop_front();
        resume(lock, transfer);
        if (!receiver->take(bytes)) return {.response = std::move(head).value_or(Response())};
        pool_.give_back(std::move(bytes));
      } else if (result_) {
        if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
        return std::move(*result_);
      } else {
        read_chunk(lock, request);
        resume(lock, transfer);
      }
    }
  }

  bool has_ended() {
    const std::lock_guard lock(mutex_);
    return result_.has_value();
  }

 private:
  struct Chunk {
    std::uint64_t offset = 0;
    std::string bytes;
  };

  void read_chunk(std::unique_lock<std::mutex>& lock, const Request& request) {
    Chunk chunk{read_to_, pool_.take()};
    lock.unlock();
    request.read_body(chunk.offset, kChunkSize, [&](Bytes bytes) { chunk.bytes += bytes; });
    if (chunk.bytes.empty()) throw Error("the data to upload ended early");
    lock.lock();
    if (chunk.offset != read_to_) return;  // The upload has started again meanwhile.
    read_to_ += chunk.bytes.size();
    chunks_.push_back(std::move(chunk));
  }

  // Releases `lock`.
  void resume(std::unique_lock<std::mutex>& lock, const std::shared_ptr<Transfer>& transfer) {
    const bool was_paused = std::exchange(paused_, false);
    lock.unlock();
    if (was_paused) EventLoop::get().post([transfer] { transfer->resume(); });
  }

  void on_head(const Response& head) override {
    const std::lock_guard lock(mutex_);
    head_ = head;
    flush_soon();
  }

  Flow on_body(Bytes bytes) override {
    flush_soon();
    if (filling_.empty() || filling_.size() + bytes.size() > kChunkSize) {
      const std::lock_guard lock(mutex_);
      hand_over();
      if (received_.size() >= kMaxChunks) {
        paused_ = true;
        return Flow::kPause;
      }
      filling_ = pool_.take();
    }
    filling_ += bytes;
    return Flow::kGoOn;
  }

  std::size_t on_upload(std::uint64_t offset, std::span<char> out) override {
    const std::lock_guard lock(mutex_);
    if (offset != sent_to_) {
      chunks_.clear();
      read_to_ = sent_to_ = offset;
    }
    flush_soon();
    if (chunks_.empty()) {
      paused_ = true;
      return 0;
    }
    Chunk& chunk = chunks_.front();
    const std::size_t count = chunk.bytes.copy(out.data(), out.size(), offset - chunk.offset);
    sent_to_ += count;
    if (sent_to_ == chunk.offset + chunk.bytes.size()) {
      pool_.give_back(std::move(chunk.bytes));
      chunks_.pop_front();
    }
    return count;
  }

  void on_end(TransferResult result, std::exception_ptr error) override {
    {
      const std::lock_guard lock(mutex_);
      hand_over();
      result_ = std::move(result);
      error_ = std::move(error);
    }
    changed_.notify_one();
  }

  // Needs the lock.
  void hand_over() {
    if (!filling_.empty()) received_.push_back(std::exchange(filling_, {}));
  }

  // libcurl passes on what it has read 16 KiB at a time. The caller is woken after all of it.
  void flush_soon() {
    if (std::exchange(will_flush_, true)) return;
    EventLoop::get().post([this, self = shared_from_this()] {
      will_flush_ = false;
      std::unique_lock lock(mutex_);
      hand_over();
      lock.unlock();
      changed_.notify_one();
    });
  }

  ChunkPool& pool_ = process_singleton<ChunkPool>();
  // These two are for the loop's thread, and need no lock.
  std::string filling_;
  bool will_flush_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool paused_ = false;
  std::optional<Response> head_;
  std::deque<std::string> received_;
  std::deque<Chunk> chunks_;  // They hold the request's body from `sent_to_` to `read_to_`.
  std::uint64_t sent_to_ = 0;
  std::uint64_t read_to_ = 0;
  std::optional<TransferResult> result_;
  std::exception_ptr error_;
};

}  // namespace

TransferResult transfer(const Request& request, const Route& route, Milliseconds stall_timeout,
                        Receiver* receiver) {
  check_interrupt();
  EventLoop& loop = EventLoop::get();
  const auto running = Transfer::create(request, route, stall_timeout, receiver != nullptr);
  const auto handover = std::make_shared<Handover>();
  const ForkGuard guard;
  // The loop refers to nothing on this stack, so there is no need to wait for the cancellation.
  const auto cancel = [&] {
    if (guard.is_inherited() || handover->has_ended()) return;
    loop.post([running] { running->cancel(); });
  };
  loop.post([running, handover] { running->start(handover); });
  try {
    TransferResult result = handover->serve(request, receiver, running);
    cancel();
    return result;
  } catch (...) {
    cancel();
    throw;
  }
}

}  // namespace mdsio::net
