#include "reader/cache/shard_opener.h"

#include <fcntl.h>
#include <unistd.h>

#include <limits>

#include <mdsio/warning.h>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "index/snapshot.h"
#include "reader/shard/fetched_data.h"
#include "store/local/local_store.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// Only a hash can show that a file which another tool left in `folder` is this very shard.
bool has_copy(const fs::path& folder, const FileRecord& record, const ShardFile& file) {
  const std::string hash = file.hash_for(record);
  if (hash.empty() || record.bytes == 0) return false;
  try {
    const auto copy = File::open_if_exists(folder / record.basename, O_RDONLY | O_NONBLOCK);
    return copy && copy->size() == record.bytes &&
           record.hashes.find(hash) == hash_hex(hash, Mapping(*copy, record.bytes).bytes());
  } catch (const StoreError&) {
    return false;
  }
}

// Mosaic's cache holds shards uncompressed, and a writer's `keep_local` as they are stored.
void prefer_copy(const fs::path& folder, ShardFile& file) {
  if (has_copy(folder, file.entry.raw, file)) {
    file.entry.zip.reset();
    file.validate_hash.clear();
  } else if (!file.entry.zip || !has_copy(folder, *file.entry.zip, file)) {
    return;
  }
  file.store = open_local_store(folder.string());
  file.remote = false;
  file.ignores_ranges = std::make_shared<std::atomic<bool>>();
  ++file.stats->cache_hits;
}

}  // namespace

ShardEntry ShardOpener::entry_of(std::uint32_t shard) const {
  const std::lock_guard lock(mutex_);
  const auto found = successors_.find(shard);
  return found != successors_.end() ? found->second.back() : (*table_)[shard];
}

ShardFile ShardOpener::file_of(std::uint32_t shard) const {
  const ShardTable::Stream& stream = table_->stream_of(shard);
  ShardFile file{.store = stream.store,
                 .entry = entry_of(shard),
                 .remote = stream.remote,
                 .validate_hash = stream.validate_hash,
                 .ignores_ranges = stream.ignores_ranges,
                 .stats = stats_};
  if (!file.remote) file.prefer_existing();
  file.check_entry();
  if (file.remote && !stream.cache_folder.empty()) prefer_copy(stream.cache_folder, file);
  return file;
}

OpenedShard ShardOpener::open(std::uint32_t shard, const AccessHint& hint,
                              const std::function<void()>& free_idle) {
  const ShardFile file = file_of(shard);
  if (!file.remote && !file.entry.zip) return {map_in_place(file)};
  if (!file.remote) file.stat();

  const auto memory = [&] { return in_memory(file, table_->memory_limit() / hint.processes); };
  const auto cache = [&] { return hint.avoid_cache ? nullptr : in_cache(shard, file); };
  const auto making_room = [&](const auto& place) {
    if (auto data = place()) return data;
    free_idle();
    return place();
  };
  const bool is_private = hint.kind == AccessHint::Kind::kRandomAccess
                              ? table_->local_decoded_bytes() <= kIdleMemory
                              : hint.processes == 1;
  const bool memory_first = !file.remote && is_private;
  if (auto data = memory_first ? making_room(memory) : nullptr) return {data};
  if (auto data = making_room(cache)) return {data};
  // The cache may have room by the time that the shard is needed, unless it is of no use at all.
  if (hint.kind == AccessHint::Kind::kPrefetch) return {cache_failed_ ? memory() : nullptr};
  if (file.remote && hint.processes > 1 && !hint.avoid_cache && !cache_failed_) {
    if (auto data = wait_for_cache(shard, file)) return {data};
  }
  if (auto data = memory()) return {data};
  if (hint.kind == AccessHint::Kind::kIteration && !reported_over_limit_.exchange(true)) {
    warn(
        "the shards in use fit neither the cache nor memory, so some are read more than once. "
        "Raise cache_limit or lower shuffle_block_size.");
  }
  return {in_memory(file, std::numeric_limits<std::uint64_t>::max()), true};
}

std::shared_ptr<ShardData> ShardOpener::in_memory(const ShardFile& file, std::uint64_t limit) {
  struct Share {
    std::shared_ptr<std::atomic<std::uint64_t>> used;
    std::uint64_t bytes = 0;
    std::shared_ptr<Buffer> buffer;
    ~Share() { *used -= bytes; }
  };
  const auto share = std::make_shared<Share>();
  share->used = memory_used_;
  share->bytes = file.entry.raw.bytes;
  if (memory_used_->fetch_add(share->bytes) + share->bytes > limit) return nullptr;
  share->buffer = buffers_->take(share->bytes, /*is_sparse=*/true);
  return fetch_on_demand(file, {share, share->buffer.get()}, std::nullopt, buffers_);
}

std::string ShardOpener::name_in_cache(std::uint32_t shard, const ShardFile& file) {
  if (!file.hash_for(file.entry.raw).empty()) return cache_name(file.entry, "");
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = names_.find(shard); found != names_.end()) return found->second;
  }
  const ObjectInfo info = file.stat();
  const auto time = info.modified.time_since_epoch().count();
  // If the store cannot tell one state of a file from another, no later run may use this copy.
  const std::string version = info.tag.empty() && time == 0 ? table_->token() : cat(info.tag, time);
  const std::lock_guard lock(mutex_);
  return names_[shard] = cache_name(file.entry, cat(file.url(), '\n', version));
}

std::shared_ptr<ShardData> ShardOpener::in_cache(std::uint32_t shard, const ShardFile& file) {
  const std::string name = name_in_cache(shard, file);
  try {
    auto cached = table_->cache().open(table_->stream_of(shard).cache, name,
                                       CacheLayout(file.entry), *stats_);
    return cached ? fetch_on_demand(file, nullptr, std::move(cached), buffers_) : nullptr;
  } catch (const CacheError& error) {
    if (file.remote) report(error);
    cache_failed_ = true;
    return nullptr;
  }
}

// Waits for a slower process to release shards that this one has finished with. That process may
// itself be waiting for this one, so the wait is short, and is not repeated soon after it failed.
std::shared_ptr<ShardData> ShardOpener::wait_for_cache(std::uint32_t shard, const ShardFile& file) {
  constexpr std::chrono::seconds kLongestWait{2}, kPauseAfterFailure{30};
  const auto start = Clock::now();
  if (const std::lock_guard lock(mutex_); start < next_wait_) return nullptr;
  while (Clock::now() - start < kLongestWait) {
    sleep_interruptibly(std::chrono::milliseconds(10));
    if (auto data = in_cache(shard, file)) return data;
  }
  const std::lock_guard lock(mutex_);
  next_wait_ = Clock::now() + kPauseAfterFailure;
  return nullptr;
}

void ShardOpener::report(const CacheError& error) {
  cache_failed_ = true;
  if (!reported_error_.exchange(true)) {
    warn(cat("reading without the cache: ", printable(error.what())));
  }
}

bool ShardOpener::relocate(std::uint32_t shard, const std::string& missing) {
  if (entry_of(shard).file().basename != missing) return true;
  const ShardTable::Stream& stream = table_->stream_of(shard);
  const ShardEntry& old = (*table_)[shard];
  std::uint64_t first = 0;
  for (std::uint32_t i = 0; i < shard - stream.first_shard; ++i)
    first += (*stream.shards)[i].samples;

  std::optional<std::vector<ShardEntry>> shards;
  try {
    shards = shards_at(*stream.store, load_existing(*stream.store).index,
                       {stream.lineage, first + old.samples});
  } catch (const StoreError&) {  // Ignored: the caller reports the error of the shard itself.
  }
  if (!shards) return false;
  // A tail is never split, so its successor begins with the same sample.
  std::uint64_t at = 0;
  for (const ShardEntry& entry : *shards) {
    if (at == first && entry.samples >= old.samples && entry.file().basename != missing) {
      const std::lock_guard lock(mutex_);
      successors_[shard].push_back(entry);
      names_.erase(shard);
      return true;
    }
    at += entry.samples;
  }
  return false;
}

}  // namespace mdsio
