#include "reader/cache/fetcher.h"

#include <algorithm>

#include "reader/cache/recovery.h"

namespace mdsio {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// For a machine. A store takes some 50 ms to answer and limits each connection, so a gigabyte a
// second needs this much under way. Each process gets its share, but not less than the second pair.
constexpr std::size_t kMaxRequests = 128, kLeastRequests = 8;
constexpr std::uint64_t kMaxDownloadBytes = 192 << 20, kLeastDownloadBytes = 16 << 20;
// A longer queue would only delay what is needed now.
constexpr std::size_t kJobsPerThread = 8;
// Jobs that bypass the page cache wait for the disk, and should leave no core idle.
constexpr std::size_t kDiskThreads = 6;

}  // namespace

Fetcher::Fetcher(std::shared_ptr<ShardCache> cache, Placement placement, std::size_t threads)
    : cache_(std::move(cache)),
      placement_(std::move(placement)),
      threads_(threads),
      reuse_(cache_->buffers()),
      urgent_(threads),
      background_(threads + (placement_.bypasses_page_cache ? kDiskThreads : 1)) {}

Fetcher::~Fetcher() {
  pending_.clear();  // First, because their callbacks post jobs.
  urgent_.stop();
  background_.stop();
}

Fetcher::Work::~Work() {
  if (claimed_) fetcher_.claims().release(*claimed_);
  fetcher_.download_bytes_ -= download_bytes_;
  {
    const auto lock = fetcher_.cache_->lock();
    state_->is_busy = false;
    if (has_begun_) state_->claimed_since.reset();
  }
  if (has_begun_) fetcher_.cache_->signal();
}

bool Fetcher::Work::claim(const CacheKey& key, std::uint64_t bytes) {
  // The holder has time-outs of its own. This one is for a holder that hangs.
  const auto patience = 30s + std::chrono::seconds(bytes >> 20);
  const auto now = Clock::now();
  // A piece that was found taken long ago has been loaded since, and this is another claim.
  const bool has_been_waiting = state_->claimed_since && now < state_->retry_at + 1s;
  const auto since = has_been_waiting ? *state_->claimed_since : now;
  if (fetcher_.claims().try_take(key, now - since, patience)) {
    claimed_ = key;
    return true;
  }
  const auto lock = fetcher_.cache_->lock();
  state_->claimed_since = since;
  state_->retry_at = now + std::clamp<Clock::duration>((now - since) / 2, 1ms, 50ms);
  return false;
}

void Fetcher::Work::begin(std::uint64_t download_bytes) {
  has_begun_ = true;
  download_bytes_ += download_bytes;
  fetcher_.download_bytes_ += download_bytes;
}

std::shared_ptr<Fetcher::Work> Fetcher::try_work(std::shared_ptr<WorkState> state) {
  if (state->is_busy || (state->claimed_since && Clock::now() < state->retry_at)) return nullptr;
  state->is_busy = true;
  return std::make_shared<Work>(*this, std::move(state));
}

bool Fetcher::can_download(Urgency urgency) const {
  const std::size_t halves = urgency == Urgency::kNow ? 3 : 2;
  const std::size_t processes = placement_.processes;
  return 2 * requests_ < halves * std::max(kMaxRequests / processes, kLeastRequests) &&
         2 * download_bytes_ <
             halves * std::max(kMaxDownloadBytes / processes, kLeastDownloadBytes);
}

bool Fetcher::can_run(Urgency urgency) const {
  return urgency == Urgency::kNow || jobs_ < kJobsPerThread * threads_;
}

void Fetcher::run(Urgency urgency, const ShardHandle& handle, std::shared_ptr<OpenShard> open,
                  std::function<void()> job, bool may_run_here) {
  if (may_run_here && urgency == Urgency::kNow && threads_ == 1) {
    return run_or_recover(*cache_, handle, open, job);
  }
  const std::function<void()> task = [this, handle, open = std::move(open), job = std::move(job)] {
    try {
      run_or_recover(*cache_, handle, open, job);
    } catch (const Interrupted&) {  // Ignored: the fetcher is being destroyed.
    }
    --jobs_;
  };
  ++jobs_;
  // If the system allows no new thread, the other group may have one.
  std::exception_ptr error;
  for (const bool is_own : {true, false}) {
    try {
      return ((urgency == Urgency::kNow) == is_own ? urgent_ : background_).post(task);
    } catch (const Error&) {
      error = std::current_exception();
    }
  }
  --jobs_;
  report_failure(*cache_, handle, error);
}

template <class Start>
void Fetcher::add(const ShardFile& file, const Start& start) {
  Request request{std::make_shared<std::atomic<bool>>()};
  const std::size_t to_service = file.store->local_path({}) ? 0 : 1;
  const auto uncount = [this, to_service] {
    --requests_;
    service_requests_ -= to_service;
  };
  ++requests_;
  service_requests_ += to_service;
  ++cache_->stats().requests;
  try {
    request.pending = start([uncount, is_done = request.is_done](const auto& last_callback) {
      uncount();
      last_callback();
      *is_done = true;
    });
  } catch (const Error&) {
    uncount();
    throw;
  }
  std::list<Request> finished;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  for (auto at = pending_.begin(); at != pending_.end();) {
    if (const auto next = at++; *next->is_done) finished.splice(finished.end(), pending_, next);
  }
  pending_.push_back(std::move(request));
}

void Fetcher::read(const ShardFile& file, const std::string& key, Range range,
                   ReadCallbacks callbacks) {
  callbacks.on_bytes = [this, sink = std::move(callbacks.on_bytes)](std::uint64_t offset,
                                                                    Bytes bytes) {
    cache_->stats().bytes_fetched += bytes.size();
    downloaded_ += bytes.size();
    sink(offset, bytes);
  };
  add(file, [&](const auto& end) {
    callbacks.on_done = [end, done = std::move(callbacks.on_done)](std::exception_ptr error) {
      end([&] { done(std::move(error)); });
    };
    return start_read(file.store, key, range, std::move(callbacks));
  });
}

void Fetcher::stat(const ShardFile& file, StatCallback on_done) {
  add(file, [&](const auto& end) {
    return start_stat(file.store, file.entry.file().basename,
                      [end, done = std::move(on_done)](auto info, auto error) {
                        end([&] { done(std::move(info), std::move(error)); });
                      });
  });
}

DiskCache::Stored Fetcher::store(const ShardHandle& handle, DiskCache::Entry entry) {
  const ShardTable& table = cache_->table();
  const ShardTable::Stream& stream = table.stream_of(handle.number);
  entry.transient_limit = placement_.transient_limit;
  entry.is_direct = placement_.bypasses_page_cache;
  DiskCache::Stored stored;
  try {
    stored = table.cache().store(stream.cache, entry, cache_->stats());
  } catch (const StoreError& error) {
    if (stream.remote) cache_->warn_of_cache(error.what());
  }
  cache_works_ = stored.had_room;
  return stored;
}

Claims& Fetcher::claims() {
  const std::lock_guard lock(mutex_);
  if (!claims_) claims_ = Claims::in(cache_->table().cache().first_folder());
  return *claims_;
}

}  // namespace mdsio
