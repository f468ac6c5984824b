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
bool has_copy(const fs::path& folder, const FileRecord& record, const ShardFile& origin) {
  const std::string hash = origin.hash_for(record);
  if (hash.empty() || record.bytes == 0) return false;
  try {
    const auto file = File::open_if_exists(folder / record.basename, O_RDONLY | O_NONBLOCK);
    return file && file->size() == record.bytes &&
           record.hashes.find(hash) == hash_hex(hash, Mapping(*file, record.bytes).bytes());
  } catch (const StoreError&) {
    return false;
  }
}

// Mosaic's cache holds shards uncompressed, and a writer's `keep_local` as they are stored.
void prefer_copy(const fs::path& folder, ShardFile& origin) {
  if (has_copy(folder, origin.entry.raw, origin)) {
    origin.entry.zip.reset();
    origin.validate_hash.clear();
  } else if (!origin.entry.zip || !has_copy(folder, *origin.entry.zip, origin)) {
    return;
  }
  origin.store = open_local_store(folder.string());
  origin.remote = false;
  origin.ignores_ranges = std::make_shared<std::atomic<bool>>();
  ++origin.stats->cache_hits;
}

ObjectInfo stat_checked(const ShardFile& origin) {
  if (origin.remote) ++origin.stats->requests;
  const auto info = origin.store->stat(origin.entry.file().basename);
  if (!info) throw NotFound(cat(printable(origin.url()), ": the shard is missing"));
  origin.check_size(info->size);
  return *info;
}

}  // namespace

ShardEntry ShardOpener::entry_of(std::uint32_t shard) const {
  const std::lock_guard lock(mutex_);
  const auto found = successors_.find(shard);
  return found != successors_.end() ? found->second.back() : (*table_)[shard];
}

ShardFile ShardOpener::origin_of(std::uint32_t shard) const {
  const ShardTable::Stream& stream = table_->stream_of(shard);
  ShardFile origin{.store = stream.store,
                   .entry = entry_of(shard),
                   .remote = stream.remote,
                   .validate_hash = stream.validate_hash,
                   .ignores_ranges = stream.ignores_ranges,
                   .stats = stats_};
  origin.check_entry();
  if (origin.remote && !stream.cache_folder.empty()) prefer_copy(stream.cache_folder, origin);
  return origin;
}

OpenedShard ShardOpener::open(std::uint32_t shard, const AccessHint& hint,
                              const std::function<void()>& free_idle) {
  const ShardFile origin = origin_of(shard);
  if (!origin.remote && !origin.entry.zip) return {map_in_place(origin)};
  if (!origin.remote) stat_checked(origin);

  const auto memory = [&] { return in_memory(origin, table_->memory_limit() / hint.processes); };
  const auto cache = [&] { return hint.avoid_cache ? nullptr : in_cache(shard, origin); };
  const auto making_room = [&](const auto& place) {
    if (auto data = place()) return data;
    free_idle();
    return place();
  };
  const bool is_private = hint.kind == AccessHint::Kind::kRandomAccess
                              ? table_->local_decoded_bytes() <= kIdleMemory
                              : hint.processes == 1;
  const bool memory_first = !origin.remote && is_private;
  if (auto data = memory_first ? making_room(memory) : nullptr) return {data};
  if (auto data = making_room(cache)) return {data};
  // The cache may have room by the time that the shard is needed, unless it is of no use at all.
  if (hint.kind == AccessHint::Kind::kPrefetch) return {cache_failed_ ? memory() : nullptr};
  if (origin.remote && hint.processes > 1 && !hint.avoid_cache && !cache_failed_) {
    if (auto data = wait_for_cache(shard, origin)) return {data};
  }
  if (auto data = memory()) return {data};
  if (hint.kind == AccessHint::Kind::kIteration && !reported_excess_.exchange(true)) {
    warn(
        "the shards in use fit neither the cache nor memory, so some are read more than once. "
        "Raise cache_limit or lower shuffle_block_size.");
  }
  return {in_memory(origin, std::numeric_limits<std::uint64_t>::max()), true};
}

std::shared_ptr<ShardData> ShardOpener::in_memory(const ShardFile& origin, std::uint64_t limit) {
  struct Share {
    std::shared_ptr<std::atomic<std::uint64_t>> used;
    std::uint64_t bytes = 0;
    std::shared_ptr<Buffer> buffer;
    ~Share() { *used -= bytes; }
  };
  const auto share = std::make_shared<Share>();
  share->used = memory_used_;
  share->bytes = origin.entry.raw.bytes;
  if (memory_used_->fetch_add(share->bytes) + share->bytes > limit) return nullptr;
  share->buffer = buffers_->take_sparse(share->bytes);
  return fetch_into_memory(origin, {share, share->buffer.get()}, buffers_);
}

std::string ShardOpener::name_in_cache(std::uint32_t shard, const ShardFile& origin) {
  if (!origin.hash_for(origin.entry.raw).empty()) return cache_name(origin.entry, "");
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = names_.find(shard); found != names_.end()) return found->second;
  }
  const ObjectInfo info = stat_checked(origin);
  const auto time = info.modified.time_since_epoch().count();
  // If the store cannot tell one state of a file from another, no later run may use this copy.
  const std::string version = info.tag.empty() && time == 0 ? table_->token() : cat(info.tag, time);
  const std::lock_guard lock(mutex_);
  return names_[shard] = cache_name(origin.entry, cat(origin.url(), '\n', version));
}

std::shared_ptr<ShardData> ShardOpener::in_cache(std::uint32_t shard, const ShardFile& origin) {
  const std::string name = name_in_cache(shard, origin);
  try {
    auto file = table_->cache().open(table_->stream_of(shard).cache, name,
                                     CacheLayout(origin.entry), *stats_);
    return file ? fetch_into_cache(origin, std::move(*file), buffers_) : nullptr;
  } catch (const CacheError& error) {
    if (origin.remote) report(error);
    cache_failed_ = true;
    return nullptr;
  }
}

// A process that is a little behind still uses shards that this one has finished with. But it may
// be waiting for this one, so the wait is short, and after a wait in vain there is none for a
// while.
std::shared_ptr<ShardData> ShardOpener::wait_for_cache(std::uint32_t shard,
                                                       const ShardFile& origin) {
  constexpr std::chrono::seconds kLongestWait{2}, kRest{30};
  const auto start = Clock::now();
  if (const std::lock_guard lock(mutex_); start < next_wait_) return nullptr;
  while (Clock::now() - start < kLongestWait) {
    sleep_interruptibly(std::chrono::milliseconds(10));
    if (auto data = in_cache(shard, origin)) return data;
  }
  const std::lock_guard lock(mutex_);
  next_wait_ = Clock::now() + kRest;
  return nullptr;
}

void ShardOpener::report(const CacheError& error) {
  cache_failed_ = true;
  if (!reported_fault_.exchange(true)) {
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
  } catch (const StoreError&) {  // Ignored: the shard's own error says more.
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
