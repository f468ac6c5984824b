#include "reader/epoch/epoch_reader.h"

#include <algorithm>

#include "base/ordered_queue.h"
#include "reader/batch/gather.h"
#include "reader/cache/hash_checker.h"
#include "reader/cache/prefetcher.h"
#include "reader/cache/stall_watch.h"
#include "reader/pack/row_packer.h"
#include "reader/pack/row_planner.h"

namespace mdsio {
namespace {

// A chunk is large enough to hide the cost of handing it over. One that is copied is also small
// enough to still be in the processor's cache when it is used.
constexpr std::size_t kChunkSamples = 2048;
constexpr std::uint64_t kBorrowedChunkBytes = 8 << 20, kCopiedChunkBytes = 1 << 20;
// Most bytes of a packed row are its ids, which are written and not read.
constexpr std::uint64_t kRowChunkBytes = 4 << 20;
// Packing gains nothing for longer samples.
constexpr std::uint64_t kLargestPacked = 16 << 10;
constexpr std::uint64_t kQueuedBytes = 16 << 20;
constexpr std::size_t kMaxWorkers = 8;
// Each shard of a chunk costs about as much as this many samples.
constexpr std::size_t kSamplesPerRange = 16;
// Each range of a ReadAhead costs about as much as a sample, or as reading this many bytes.
constexpr std::uint64_t kBytesPerRange = 16 << 10;

constexpr std::chrono::milliseconds kWatchInterval{250};

// The processes of a machine must stay near each other in the epoch, so their chunks together must
// be a small part of the window and of the cache.
std::uint64_t chunk_bytes(const ShardTable& table, const Footprint& footprint,
                          std::size_t processes, bool copies, bool makes_rows) {
  std::uint64_t bytes =
      copies ? kCopiedChunkBytes : std::max(kBorrowedChunkBytes / processes, kCopiedChunkBytes);
  if (makes_rows) bytes = std::max(kRowChunkBytes / processes, kCopiedChunkBytes);
  if (footprint.window > 0) bytes = std::min(bytes, footprint.window / 16 / processes);
  return table.cache_limit() ? std::min(bytes, *table.cache_limit() / 64 / processes) : bytes;
}

}  // namespace

// The part of an EpochReader that runs on other threads.
class EpochReader::Producer {
 public:
  Producer(std::shared_ptr<ShardCache> cache, EpochSource source, Output output,
           std::size_t processes, const Footprint& footprint, Pace pace)
      : cache_(std::move(cache)),
        source_(std::move(source.samples)),
        rows_(source.planner),
        row_packer_(std::move(source.packer)),
        gathers_(output == Output::kBatches),
        hands_out_bytes_(output == Output::kSamples),
        packs_(output == Output::kPackedSamples && default_threads() >= 2 * processes),
        processes_(processes),
        workers_(
            std::clamp<std::size_t>(default_threads() / processes, 1, gathers_ ? kMaxWorkers : 1)),
        chunk_bytes_(chunk_bytes(cache_->table(), footprint, processes, gathers_ || packs_,
                                 rows_ != nullptr)),
        fetcher_(
            cache_,
            Placement::for_iteration(*cache_, footprint, processes, gathers_ && rows_ == nullptr),
            std::max<std::size_t>(default_threads() / processes, 1)),
        prefetcher_(fetcher_),
        checker_(fetcher_, footprint),
        queue_(workers_) {
    if (pace.lead > 0) pacer_.emplace(fetcher_.claims(), pace);
    planner_.post([this] { plan(); });
  }

  // Waits until take() need not.
  void wait() {
    const auto is_due = [](const QueueStatus& queue) {
      return queue.is_ready || (queue.is_closed && queue.jobs == 0);
    };
    if (is_due(queue_.status())) return;
    const auto start = std::chrono::steady_clock::now();
    blocking([&] {
      StallWatch watch(fetcher_);
      for (auto until = start + kWatchInterval;; until += kWatchInterval) {
        const auto has_waited = [&](const QueueStatus& queue) {
          return is_due(queue) || std::chrono::steady_clock::now() >= until;
        };
        if (is_due(queue_.wait_until(has_waited))) return;
        watch.check();
      }
    });
    cache_->stats().add_wait_since(start);
  }

  // Nothing at the end.
  std::optional<Chunk> take() {
    std::optional<Chunk> chunk = queue_.pop();
    if (!chunk && planning_error_) std::rethrow_exception(planning_error_);
    return chunk;
  }

 private:
  void plan() {
    try {
      const auto is_idle = [](const QueueStatus& queue) { return queue.unfinished == 0; };
      const auto has_room = [&](const QueueStatus& queue) {
        if (queue.error) return is_idle(queue);
        return queue.jobs < workers_ ||
               (queue.unfinished <= workers_ && queue.jobs < 2 * workers_ + 4 &&
                queue.bytes < kQueuedBytes);
      };
      // The first batch has the machine and the network to itself.
      bool has_more = plan_chunk();
      queue_.wait_until(is_idle);
      while (has_more && !queue_.wait_until(has_room).error) {
        check_interrupt();
        has_more = plan_chunk();
      }
      if (!queue_.wait_until(is_idle).error) checker_.finish();
    } catch (...) {
      planning_error_ = std::current_exception();
    }
    pacer_.reset();
    queue_.close();
  }

  bool is_read_ahead_due() const {
    const std::uint64_t machine_bytes = since_read_ahead_bytes_ * processes_;
    return (since_read_ahead_ >= read_ahead_size_ ||
            machine_bytes >= read_ahead_size_ * kBytesPerRange) &&
           (since_read_ahead_ >= kChunkSamples / 2 || machine_bytes >= 2 * chunk_bytes_);
  }

  // Queues the next chunk. False once the source has ended.
  bool plan_chunk() {
    if (pacer_) pacer_->advance(std::exchange(unpaced_samples_, 0));
    std::optional<ReadAhead> read_ahead;
    if (is_read_ahead_due()) {
      since_read_ahead_ = since_read_ahead_bytes_ = 0;
      read_ahead = source_->read_ahead();
      if (const ShardTable& table = cache_->table(); table.has_added_columns()) {
        read_ahead = {table.find_parts(read_ahead->current), table.find_parts(read_ahead->next)};
      }
      read_ahead_size_ = read_ahead->current.size() + read_ahead->next.size();
    }
    std::vector<SampleRef> refs;
    refs.reserve(chunk_samples_);
    std::vector<std::size_t> batch_ends;
    std::uint64_t bytes = 0;  // An estimate.
    bool has_more = true;
    do {
      const std::size_t begin = refs.size();
      has_more = source_->next_batch(refs);
      if (!has_more) break;
      bytes = rows_ != nullptr ? row_packer_->bytes(rows_->plans())
                               : bytes + (refs.size() - begin) *
                                             cache_->table().bytes_per_sample(refs.at(begin).shard);
      batch_ends.push_back(refs.size());
    } while (refs.size() < chunk_samples_ && bytes < chunk_bytes_);
    if (refs.empty()) return false;
    // Chunks begin small, so that the first samples wait for few pieces.
    const std::size_t most =
        std::clamp(kSamplesPerRange * read_ahead_size_, kChunkSamples, 4 * kChunkSamples);
    chunk_samples_ = std::min(most, 2 * std::max(chunk_samples_, refs.size()));
    std::optional<RowPlans> plans;
    if (rows_ != nullptr) plans = rows_->take_plans();
    unpaced_samples_ = plans ? plans->row_count() : refs.size();
    since_read_ahead_ += refs.size();
    since_read_ahead_bytes_ += bytes;
    auto samples = std::make_shared<ResolvedSamples>(*cache_, std::move(refs));
    if (read_ahead) {
      // The checker may still need the pieces that the prefetcher is about to release.
      checker_.follow(read_ahead->current);
      prefetcher_.follow(*read_ahead);
    }
    for (const std::uint32_t shard : samples->shards()) checker_.include(shard);
    auto job = [this, samples = std::move(samples), ends = std::move(batch_ends),
                plans = std::move(plans), bytes] {
      samples->fetch_rest(fetcher_);
      prefetcher_.adopt(samples->take_sources());
      return plans ? write_rows(*samples, *plans) : fill(samples, ends, bytes);
    };
    // With one worker, another thread would only add wake-ups.
    workers_ == 1 ? queue_.push_result(job(), bytes) : queue_.push(std::move(job), bytes);
    return has_more;
  }

  Chunk write_rows(const ResolvedSamples& documents, const RowPlans& plans) {
    if (gathers_) return {.batches = row_packer_->batches(documents, plans, *cache_->buffers())};
    const auto written = row_packer_->samples(documents, plans, *cache_->buffers());
    return {written->rows, written};
  }

  Chunk fill(const std::shared_ptr<ResolvedSamples>& samples,
             const std::vector<std::size_t>& batch_ends, std::uint64_t bytes) {
    // Samples that wait in the queue should not keep files in the cache. And a mapping can fail
    // under whoever reads it, which the library's user could not notice.
    if ((packs_ && bytes <= std::min(kLargestPacked * batch_ends.back(), kQueuedBytes / 2)) ||
        (!gathers_ && samples->is_in_cache()) || (hands_out_bytes_ && samples->is_mapped())) {
      samples->pack();
    }
    if (!gathers_) return {samples->samples(), samples};
    Chunk chunk;
    std::size_t begin = 0;
    for (const std::size_t end : batch_ends) {
      chunk.batches.push_back(gather_batch(*samples, std::exchange(begin, end), end,
                                           cache_->table().columns(), *cache_->buffers()));
    }
    return chunk;
  }

  const std::shared_ptr<ShardCache> cache_;
  const std::unique_ptr<SampleSource> source_;
  RowPlanner* const rows_;
  const std::shared_ptr<const RowPacker> row_packer_;
  const bool gathers_, hands_out_bytes_, packs_;
  const std::size_t processes_, workers_;
  const std::uint64_t chunk_bytes_;

  // Only the planning task writes these.
  std::size_t chunk_samples_ = 1, unpaced_samples_ = 0;
  std::size_t read_ahead_size_ = 0, since_read_ahead_ = kChunkSamples;
  std::uint64_t since_read_ahead_bytes_ = 0;
  std::exception_ptr planning_error_;

  // These stop their tasks in the opposite order.
  Fetcher fetcher_;
  Prefetcher prefetcher_;
  HashChecker checker_;
  std::optional<Pacer> pacer_;
  OrderedQueue<Chunk> queue_;
  TaskGroup planner_{1};
};

EpochReader::EpochReader(SampleReader reader, EpochSource source, Output output,
                         std::size_t processes, Footprint footprint, Pace pace)
    : reader_(std::move(reader)),
      source_(std::move(source)),
      output_(output),
      processes_(std::max<std::size_t>(processes, 1)),
      footprint_(footprint),
      pace_(pace) {}

EpochReader::~EpochReader() { stop(); }

// The tasks may need the host's lock before they can end.
void EpochReader::stop() {
  auto* producer = producer_.get();
  if (producer != nullptr) blocking([&] { destroy_or_abandon(std::move(*producer)); });
  producer_.reset();
}

bool EpochReader::next_chunk() {
  if (producer_.is_inherited()) {
    throw InvalidArgument(
        "an iteration cannot go on in the child of a fork; begin a new one there");
  }
  chunk_ = {};
  at_ = end_ = nullptr;
  next_batch_ = 0;
  if (source_.samples) {
    try {
      blocking([&] {
        producer_.get_or_create(std::make_unique<Producer>(reader_.cache(), std::move(source_),
                                                           output_, processes_, footprint_, pace_));
      });
    } catch (const Error&) {
      error_ = std::current_exception();
    }
  }
  if (const auto* producer = producer_.get()) {
    (*producer)->wait();
    try {
      if (std::optional<Chunk> chunk = (*producer)->take()) {
        chunk_ = std::move(*chunk);
        at_ = chunk_.samples.data();
        end_ = at_ + chunk_.samples.size();
        return true;
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    stop();
  }
  if (error_) std::rethrow_exception(error_);
  return false;
}

std::optional<Batch> EpochReader::next_batch() {
  if (output_ == Output::kIndices) {
    std::vector<SampleRef> refs;
    return source_.samples->next_batch(refs) ? std::optional(reader_.unloaded_batch(refs))
                                             : std::nullopt;
  }
  if (next_batch_ >= chunk_.batches.size() && !next_chunk()) return std::nullopt;
  return std::move(chunk_.batches[next_batch_++]);
}

}  // namespace mdsio
