#include "reader/epoch/pipeline.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/wait.h"
#include "reader/batch/gather.h"
#include "reader/cache/prefetcher.h"

namespace mdsio {
namespace {

// A chunk is large enough to hide the cost of handing it over. One that is copied is also small
// enough to still be in the processor's cache when it is used.
constexpr std::size_t kChunkSamples = 2048;
constexpr std::uint64_t kBorrowedChunkBytes = 32 << 20, kCopiedChunkBytes = 1 << 20;
// Longer samples are read at full speed where they are.
constexpr std::uint64_t kLargestPacked = 16 << 10;
constexpr std::uint64_t kQueuedBatchBytes = 16 << 20;
constexpr std::size_t kMaxWorkers = 8;

// What all processes have queued must be a small part of the cache, or it would keep a window
// there that is over.
std::uint64_t chunk_bytes(const ShardTable& table, std::size_t processes, bool copies) {
  const std::uint64_t usual = copies ? kCopiedChunkBytes : kBorrowedChunkBytes;
  return table.cache_limit() ? std::min(usual, *table.cache_limit() / 64 / processes) : usual;
}

struct Job {
  Chunk chunk;
  std::vector<std::size_t> ends;  // Of its batches.
  std::uint64_t bytes = 0;        // About.
  std::exception_ptr error;
  bool is_done = false;
};

}  // namespace

// Its waits have no need to poll, because its own destructor ends them.
class Pipeline::Run {
 public:
  Run(std::shared_ptr<ShardCache> shards, std::unique_ptr<SampleSource> source, FeedOptions options,
      Product product)
      : shards_(std::move(shards)),
        reuse_(shards_->buffers()),
        source_(std::move(source)),
        gathers_(product == Product::kBatches),
        packs_(!gathers_ && options.consumer_copies && default_threads() >= 2 * options.processes),
        hint_{.kind = AccessHint::Kind::kIteration, .processes = options.processes},
        workers_(std::clamp<std::size_t>(default_threads() / options.processes, 1,
                                         gathers_ ? kMaxWorkers : 1)),
        chunk_bytes_(chunk_bytes(shards_->table(), options.processes, gathers_ || packs_)),
        prefetcher_(*shards_, options.processes),
        pool_(workers_) {
    for (std::size_t i = 0; i < workers_; ++i) pool_.post([this] { work(); });
  }

  ~Run() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    room_.notify_all();
  }

  /// Null at the end.
  Job* next() {
    current_.reset();
    const auto is_due = [&] { return queue_.empty() ? is_closed_ : queue_.front()->is_done; };
    std::unique_lock lock(mutex_);
    if (!is_due()) {
      lock.unlock();
      const auto start = std::chrono::steady_clock::now();
      blocking([&] {
        std::unique_lock waiting(mutex_);
        wait_interruptibly(done_, waiting, is_due);
      });
      shards_->stats().add_wait_since(start);
      lock.lock();
    }
    if (queue_.empty()) return nullptr;
    current_ = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= current_->bytes;
    const bool wake = has_room();
    lock.unlock();
    if (wake) room_.notify_one();
    return current_.get();
  }

 private:
  bool has_room() const {
    // The first batch has the machine and the network to itself.
    if (!is_warm_) return queue_.empty();
    return queue_.size() < workers_ ||
           (queue_.size() < 2 * workers_ + 4 && (!gathers_ || queued_bytes_ < kQueuedBatchBytes));
  }

  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      room_.wait(lock, [&] { return is_closed_ || (!is_planning_ && has_room()); });
      if (is_closed_) return;
      is_planning_ = true;
      lock.unlock();
      auto planned = std::make_unique<Job>();
      Job& job = *planned;
      const bool has_more = attempt(job, [&] { return plan(job); });
      lock.lock();
      is_planning_ = false;
      is_closed_ |= !has_more;
      const bool is_empty = job.ends.empty() && !job.error;
      if (!is_empty) {
        queued_bytes_ += job.bytes;
        queue_.push_back(std::move(planned));
      }
      if (is_closed_ || has_room()) room_.notify_all();
      if (!is_empty) {
        lock.unlock();
        const bool is_good = !job.error && attempt(job, [&] { return make(job); });
        lock.lock();
        job.is_done = true;
        is_closed_ |= !is_good;
        if (!std::exchange(is_warm_, true)) room_.notify_all();
      }
      done_.notify_one();
    }
  }

  template <class Step>
  static bool attempt(Job& job, Step step) {
    try {
      return step();
    } catch (...) {
      job.error = std::current_exception();
      return false;
    }
  }

  // False once the source has ended.
  bool plan(Job& job) {
    ReadAhead read_ahead;
    // A read_ahead costs about as much as a sample for each of its shards.
    const bool asks =
        since_read_ahead_ >= read_ahead_size_ &&
        (since_read_ahead_ >= kChunkSamples / 2 || since_read_ahead_bytes_ >= 2 * chunk_bytes_);
    if (asks) {
      since_read_ahead_ = since_read_ahead_bytes_ = 0;
      read_ahead = source_->read_ahead();
      read_ahead_size_ = read_ahead.current.size() + read_ahead.next.size();
    }
    std::vector<SampleRef> refs;
    refs.reserve(chunk_samples_);
    bool has_more = true;
    do {
      const std::size_t begin = refs.size();
      has_more = source_->next_batch(refs);
      if (!has_more) break;
      const ShardEntry& shard = shards_->table()[refs.at(begin).shard];
      job.bytes +=
          (refs.size() - begin) * (shard.raw.bytes / std::max<std::uint64_t>(shard.samples, 1));
      job.ends.push_back(refs.size());
    } while (refs.size() < chunk_samples_ && job.bytes < chunk_bytes_);
    // Chunks begin small, so that the first samples wait for few pieces.
    chunk_samples_ = std::min(kChunkSamples, 2 * std::max(chunk_samples_, refs.size()));
    since_read_ahead_ += refs.size();
    since_read_ahead_bytes_ += job.bytes;
    if (refs.empty()) return false;

    const ResolvedSamples& resolved = job.chunk.resolved.emplace(*shards_, std::move(refs));
    if (asks) {
      prefetcher_.follow(std::move(read_ahead));
      unforeseen_.clear();
    }
    unforeseen_.insert(resolved.handles().begin(), resolved.handles().end());
    return has_more;
  }

  bool make(Job& job) {
    ResolvedSamples& resolved = *job.chunk.resolved;
    if (!resolved.find_at_hand(hint_)) {
      resolved.fetch_rest(hint_, is_starting_ ? Reach::kPieces : Reach::kWholeShard);
    } else {
      is_starting_ = false;
    }
    prefetcher_.begin();
    if (packs_ && job.bytes <= kLargestPacked * resolved.refs().size() &&
        job.bytes <= kQueuedBatchBytes / 2)
      resolved.pack();
    if (!gathers_) return true;
    std::size_t begin = 0;
    for (const std::size_t end : job.ends) {
      job.chunk.batches.push_back(
          gather_batch(resolved, begin, end, shards_->table().columns(), *shards_->buffers()));
      begin = end;
    }
    job.chunk.resolved.reset();
    return true;
  }

  const std::shared_ptr<ShardCache> shards_;
  const BufferPool::Use reuse_;
  const std::unique_ptr<SampleSource> source_;
  const bool gathers_, packs_;
  const AccessHint hint_;
  const std::size_t workers_;
  const std::uint64_t chunk_bytes_;
  // Pieces serve the start of an iteration, until whole shards have caught up with it.
  std::atomic<bool> is_starting_ = true;

  // For whoever is planning.
  std::size_t chunk_samples_ = 1;
  std::size_t read_ahead_size_ = 0, since_read_ahead_ = kChunkSamples;
  std::uint64_t since_read_ahead_bytes_ = 0;
  std::unordered_set<ShardCache::ShardHandle>
      unforeseen_;  // Kept until a read_ahead has had its say on them.

  std::mutex mutex_;
  std::condition_variable room_, done_;
  std::deque<std::unique_ptr<Job>> queue_;
  std::uint64_t queued_bytes_ = 0;
  bool is_planning_ = false, is_warm_ = false, is_closed_ = false;

  std::unique_ptr<Job> current_;
  Prefetcher prefetcher_;
  TaskGroup pool_;  // Last, so that the workers end first.
};

Pipeline::Pipeline(SampleReader reader, std::unique_ptr<SampleSource> source, FeedOptions options,
                   Product product)
    : reader_(std::move(reader)), source_(std::move(source)), options_(options), product_(product) {
  options_.processes = std::max<std::size_t>(options_.processes, 1);
}

Pipeline::~Pipeline() {
  if (run_ && fork_guard_.is_inherited()) {
    [[maybe_unused]] const Run* abandoned = run_.release();
  }
}

Chunk* Pipeline::next() {
  if (error_) std::rethrow_exception(error_);
  if (source_) {
    fork_guard_ = {};
    run_ = std::make_unique<Run>(reader_.shards(), std::move(source_), options_, product_);
  }
  if (!run_) return nullptr;
  if (fork_guard_.is_inherited()) {
    throw InvalidArgument(
        "an iteration cannot go on in the child of a fork; begin a new one there");
  }
  Job* job = run_->next();
  if (job != nullptr && !job->error) return &job->chunk;
  if (job != nullptr) error_ = job->error;
  run_.reset();
  if (error_) std::rethrow_exception(error_);
  return nullptr;
}

}  // namespace mdsio
