#include "reader/cache/hash_checker.h"

#include <unistd.h>

#include <algorithm>

#include "reader/cache/recovery.h"

namespace mdsio {
namespace {

constexpr std::uint64_t kHashedAtOnce = 16 << 20;
constexpr std::size_t kMaxOldClaims = 64;

std::uint64_t key_of(const ShardRange& range) {
  return std::uint64_t{range.shard} << 32 | range.begin;
}

}  // namespace

HashChecker::~HashChecker() {
  for (const auto& [shard, check] : checks_) {
    if (check.claim) claims_.push_back(*check.claim);
  }
  for (const CacheKey& key : claims_) fetcher_.claims().release(key);
}

bool HashChecker::may_need_check(std::uint32_t shard) const {
  const ShardEntry& entry = cache_.table()[shard];
  if (entry.raw.bytes <= kLargestReadWhole) return false;
  return entry.zip ? !cache_.table().stream_of(shard).validate_hash.empty()
                   : !entry.raw.hashes.empty();
}

void HashChecker::follow(const std::vector<ShardRange>& current) {
  std::unordered_set<std::uint64_t> before;
  before.swap(in_use_);
  for (const ShardRange& range : current) {
    if (may_need_check(range.shard) && in_use_.insert(key_of(range)).second &&
        before.erase(key_of(range)) == 0) {
      enter(range);
    }
  }
  if (!std::exchange(has_begun_, true)) return;
  for (const std::uint64_t key : before) leave(key >> 32);
  catch_up();
}

void HashChecker::include(std::uint32_t shard) {
  if (footprint_.window > 0 || checks_.contains(shard) || !may_need_check(shard)) return;
  const auto samples = static_cast<std::uint32_t>(cache_.table()[shard].samples);
  const ShardRange whole{shard, 0, samples, samples};
  in_use_.insert(key_of(whole));
  enter(whole);
}

void HashChecker::finish() {
  has_begun_ = true;
  follow({});
  for (const auto& [shard, check] : checks_) {
    if (check.is_needed && !check.is_settled) cache_.warn_of_unchecked(shard);
  }
}

void HashChecker::enter(const ShardRange& range) {
  Check& check = checks_[range.shard];
  if (check.ranges++ == 0) check.handle = cache_.handle(range.shard);
  check.covered += range.end - range.begin;
  if (range.begin == 0) check.place_end = range.continues_to;
  if (range.begin >= check.place_end || check.is_settled) return;
  check.due = std::max(check.due, range.end);
  due_.insert(range.shard);
}

void HashChecker::leave(std::uint32_t shard) {
  if (--checks_.at(shard).ranges == 0) due_.insert(shard);
}

void HashChecker::catch_up() {
  const ShardTable& table = cache_.table();
  std::vector<Check*> due;
  std::uint64_t local_bytes = 0;
  for (const std::uint32_t shard : std::exchange(due_, {})) {
    Check& check = *due.emplace_back(&checks_.at(shard));
    const bool is_all_at_once = check.hashed == 0 && check.due == table[shard].samples;
    if (is_all_at_once && !table.stream_of(shard).remote) local_bytes += table[shard].raw.bytes;
    // Local shards that the page cache cannot hold together would be read twice.
    if (is_all_at_once && local_bytes > 2 * table.memory_limit()) check.due = check.covered = 0;
  }
  parallel_for(due.size(),
               std::max<std::size_t>(default_threads() / fetcher_.placement().processes, 1),
               [&](std::size_t i) { advance(*due[i]); });
  for (Check* check : due) {
    if (check->ranges > 0) continue;
    const std::uint32_t shard = std::exchange(check->handle, {}).number;
    if (check->covered < table[shard].samples) {
      // The cache will have lost this part by the time that the rest is read.
      if (check->is_needed && !check->is_settled && table.stream_of(shard).remote &&
          footprint_.total > table.cache().limit()) {
        cache_.warn_of_unchecked(shard);
      }
      continue;
    }
    if (check->is_needed && !check->is_settled) cache_.warn_of_unchecked(shard);
    if (check->claim) claims_.push_back(*check->claim);
    checks_.erase(shard);
  }
  for (; claims_.size() > kMaxOldClaims; claims_.pop_front())
    fetcher_.claims().release(claims_.front());
}

void HashChecker::advance(Check& check) {
  if (check.is_settled) return;
  ShardPieces pieces(cache_, check.handle);
  const std::uint64_t samples = cache_.table()[check.handle.number].samples;
  const bool is_all_read = check.ranges == 0 && check.covered >= samples;
  if (check.due > 0 || is_all_read) {
    pieces.open_and_wait(fetcher_);
  } else if (!pieces.open(nullptr, Urgency::kNow)) {
    return;
  }
  const std::shared_ptr<OpenShard> shard = pieces.shard();
  const ShardLayout& layout = shard->layout;
  // A successor has more samples, of which only the first are read.
  const ShardEntry& entry = layout.file().entry;
  check.is_needed = !layout.pending_hash().empty() && !shard->has_matched_hash;
  check.is_settled = !check.is_needed;
  if (check.is_settled || entry.samples != samples) return;
  if (is_all_read && has_the_rest(check, *shard)) check.due = samples;
  if (check.due == 0 || !begin(check, *shard)) return;

  std::uint64_t end = entry.raw.bytes;
  if (check.due < samples) {
    pieces.want(ShardPieces::offsets_of(check.due, check.due));
    if (!pieces.load_and_wait(fetcher_)) return;
    end = pieces.extent_of(check.due, check.due).end;
  }
  while (check.hashed < end) {
    Extent extent{static_cast<std::uint32_t>(check.hashed),
                  static_cast<std::uint32_t>(std::min(end, check.hashed + kHashedAtOnce))};
    if (!pieces.open(nullptr, Urgency::kNow) || pieces.shard() != shard) return;
    pieces.want(extent);
    if (!pieces.load_and_wait(fetcher_)) return;
    while (extent.begin < extent.end) {
      const Bytes bytes = pieces.bytes_in(pieces.place_of(extent.begin), extent);
      check.hasher->update(bytes);
      check_mapped(bytes);
      check.hashed = extent.begin += bytes.size();
    }
  }
  if (check.hashed == entry.raw.bytes) conclude(check, *shard);
}

// False if another process is checking the shard.
bool HashChecker::begin(Check& check, const OpenShard& shard) {
  if (check.hasher) return true;
  if (fetcher_.placement().processes > 1) {
    const CacheKey key{shard.id, CacheKey::kHashCheck};
    check.is_settled = !fetcher_.claims().try_take(key);
    if (check.is_settled) return false;
    check.claim = key;
  }
  check.hasher.emplace(std::vector{shard.layout.pending_hash()});
  return true;
}

bool HashChecker::has_the_rest(const Check& check, const OpenShard& shard) const {
  const ShardLayout& layout = shard.layout;
  if (!layout.file().remote) return true;
  for (std::uint32_t number = layout.piece_at(check.hashed); number < shard.slots.size();
       ++number) {
    if (!is_at_hand(cache_, check.handle, shard, number)) return false;
  }
  return true;
}

void HashChecker::conclude(Check& check, const OpenShard& shard) {
  const ShardFile& file = shard.layout.file();
  try {
    file.with_context([&] { check.hasher->check(file.entry.raw.hashes); });
  } catch (const CorruptData&) {
    // Nothing says which piece is wrong, so none is kept, and the prefetcher must not fetch it
    // again.
    report_failure(cache_, check.handle, std::current_exception());
    for (std::uint32_t number = 0; number < shard.slots.size(); ++number) {
      for (const auto form : {CacheKey::Form::kRaw, CacheKey::Form::kStored}) {
        ::unlink(cache_.path_of(check.handle.number, shard.key(number, form)).c_str());
      }
    }
    {
      const auto lock = cache_.lock();
      close_shard(*check.handle.state);
    }
    cache_.confirm(check.handle.number, {});
    throw;
  }
  check.is_settled = shard.has_matched_hash = true;
}

}  // namespace mdsio
