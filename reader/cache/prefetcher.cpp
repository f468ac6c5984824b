#include "reader/cache/prefetcher.h"

#include <algorithm>
#include <thread>

#include "base/wait.h"
#include "reader/cache/memory_budget.h"

namespace mdsio {
namespace {

using namespace std::chrono_literals;

// Each piece and each local shard may be a mapping. This is a quarter of what Linux allows a
// process by default. Pieces past it are fetched into the cache, and mapped whenever they are used.
constexpr std::size_t kMaxHeld = 16384;
// At 80 MB/s, this takes as long as a store's delay.
constexpr std::uint64_t kMaxSequelBytes = 4 << 20;

std::uint64_t key_of(std::uint32_t shard, std::uint32_t number) {
  return std::uint64_t{shard} << 32 | number;
}

}  // namespace

void Prefetcher::follow(const ReadAhead& read_ahead) {
  {
    const std::lock_guard lock(mutex_);
    if (read_ahead != read_ahead_) {
      read_ahead_ = read_ahead;
      has_changed_ = true;
      holds_current_ = false;
    }
    // Even without a change, a shard may have been opened anew.
    if (has_begun_) wake();
  }
  cache_.signal();
}

void Prefetcher::adopt(const std::vector<std::shared_ptr<const void>>& loaded) {
  const std::lock_guard lock(mutex_);
  if (holds_current_ || has_failed_) return;
  adopted_.insert(adopted_.end(), loaded.begin(), loaded.end());
  has_begun_ = true;
  wake();
}

void Prefetcher::wake() {
  if (is_working_) return;
  task_.post([this] {
    try {
      work();
    } catch (const std::exception&) {  // It was stopped, or else readers load for themselves.
      const std::lock_guard lock(mutex_);
      has_failed_ = true;
    }
  });
  is_working_ = true;
}

void Prefetcher::work() {
  for (;;) {
    const std::uint64_t seen = cache_.changes();
    bool is_done = false;
    {
      std::optional<ReadAhead> read_ahead;
      // These two go only after the ranges have taken hold of the pieces that they need of them.
      std::vector<std::shared_ptr<const void>> adopted;
      std::list<Range> passed;
      {
        const std::lock_guard lock(mutex_);
        if (std::exchange(has_changed_, false)) read_ahead = read_ahead_;
        adopted.swap(adopted_);
      }
      if (read_ahead) passed = rearrange(*read_ahead);
      is_done = advance_all();
    }
    const bool holds_current = std::ranges::all_of(ranges_, [](const Range& range) {
      return !range.is_current || range.stage >= Range::Stage::kKnown;
    });
    if (const std::lock_guard lock(mutex_); !has_changed_) {
      holds_current_ = holds_current;
      is_working_ = !is_done || !adopted_.empty();
      if (!is_working_) return;
    }
    cache_.wait(seen, 10ms);
    std::this_thread::sleep_for(500us);  // Lets some more work end, rather than look after each.
  }
}

// Returns the ranges that are no longer listed.
std::list<Prefetcher::Range> Prefetcher::rearrange(const ReadAhead& read_ahead) {
  std::list<Range> before;
  before.swap(ranges_);
  std::unordered_map<std::uint64_t, std::list<Range>::iterator> known;
  for (auto at = before.begin(); at != before.end(); ++at) {
    known.emplace(key_of(at->samples.shard, at->samples.begin), at);
  }
  for (const auto* list : {&read_ahead.current, &read_ahead.next}) {
    for (const ShardRange& samples : *list) {
      if (ranges_.size() == kMaxHeld) break;
      const auto [found, is_new] =
          known.try_emplace(key_of(samples.shard, samples.begin), before.end());
      if (is_new || (found->second != before.end() && found->second->samples.end != samples.end)) {
        ranges_.push_back({samples, ShardPieces(cache_, cache_.handle(samples.shard))});
      } else if (found->second != before.end()) {
        ranges_.splice(ranges_.end(), before, found->second);
      } else {
        continue;  // It is listed twice.
      }
      found->second = before.end();
      ranges_.back().is_current = list == &read_ahead.current;
    }
  }
  current_ranges_ = std::max<std::size_t>(read_ahead.current.size(), 1);
  for (Range& range : before) refund(range);
  return before;
}

// Returns whether there is nothing to do until the ReadAhead changes.
bool Prefetcher::advance_all() {
  bool is_done = true;
  is_full_ = false;
  for (Range& range : ranges_) {
    if (range.stage != Range::Stage::kOpening && !range.pieces.is_open()) {
      refund(range);
      range.stage = Range::Stage::kOpening;
    }
    if (range.stage == Range::Stage::kStarted) continue;
    // After an error nothing more is started, but what a reader loads is still held.
    const bool has_failed = range.pieces.has_failed();
    try {
      advance(range, !has_failed && fetcher_.can_download(Urgency::kAhead) &&
                         fetcher_.can_run(Urgency::kAhead));
    } catch (const CorruptData&) {
      continue;
    }
    is_done &=
        has_failed || range.stage == Range::Stage::kStarted || range.stage == Range::Stage::kKnown;
  }
  return is_done;
}

void Prefetcher::advance(Range& range, bool can_start) {
  using enum Range::Stage;
  if (range.stage == kOpening) {
    if (!range.pieces.open(can_start ? &fetcher_ : nullptr, Urgency::kAhead)) return;
    range.stage = kOffsets;
  }
  if (range.stage == kOffsets) find_pieces(range, can_start);
  if (range.stage == kKnown && charge(range)) range.stage = kLoading;
  if (range.stage != kLoading || !can_start) return;
  const bool is_in_place = range.pieces.layout().kind() == ShardLayout::Kind::kInPlace;
  if (is_in_place ? warm_in_place(range)
                  : range.pieces.load(fetcher_, Urgency::kAhead, sequel_of(range))) {
    range.stage = kStarted;
  }
}

void Prefetcher::find_pieces(Range& range, bool can_start) {
  ShardPieces& pieces = range.pieces;
  const ShardRange& samples = range.samples;
  const ShardEntry& entry = pieces.layout().file().entry;
  if ((samples.begin == 0 && samples.end == entry.samples) ||
      pieces.layout().kind() == ShardLayout::Kind::kWhole) {
    range.extent = {0, static_cast<std::uint32_t>(entry.raw.bytes)};
  } else {
    pieces.want(ShardPieces::offsets_of(samples.begin, samples.end));
    // The offsets are read here, so they are loaded for this process, not only into the cache.
    if (!pieces.hold()) {
      if (!can_start) return;
      pieces.load(fetcher_, Urgency::kNow);
      if (!pieces.hold()) return;
    }
    range.extent = pieces.extent_of(samples.begin, samples.end);
  }
  pieces.want(range.extent);
  // A piece that is to be in memory is loaded only if it is held.
  if (held_pieces_ + pieces.wanted().size() <= kMaxHeld ||
      fetcher_.placement().in_memory(pieces.layout().file())) {
    pieces.hold();
    held_pieces_ += range.held_pieces = pieces.wanted().size();
  }
  range.stage = Range::Stage::kKnown;
}

// Counts the range's pieces towards the limits. False if they do not fit yet.
bool Prefetcher::charge(Range& range) {
  const ShardLayout& layout = range.pieces.layout();
  if (layout.kind() == ShardLayout::Kind::kInPlace) {
    // Reading more ahead than the page cache holds would only push out what is needed sooner.
    if (in_place_bytes_ > 2 * cache_.table().memory_limit()) return false;
    in_place_bytes_ += range.extent.end - range.extent.begin;
    return true;
  }
  std::uint64_t more = 0;
  const auto size = [&](const WantedPiece& wanted) {
    return layout.pieces()[wanted.number].raw_end - layout.pieces()[wanted.number].raw_begin;
  };
  for (const WantedPiece& wanted : range.pieces.wanted()) {
    if (!charges_.contains(key_of(range.samples.shard, wanted.number))) more += size(wanted);
  }
  if (!range.is_current) {
    is_full_ = is_full_ || held_bytes_ + more > fetcher_.placement().held_limit;
    if (is_full_) return false;
  }
  held_bytes_ += more;
  for (const WantedPiece& wanted : range.pieces.wanted()) {
    Charge& charge =
        charges_[range.charged.emplace_back(key_of(range.samples.shard, wanted.number))];
    if (charge.ranges++ == 0) charge.bytes = size(wanted);
  }
  return true;
}

void Prefetcher::refund(Range& range) {
  for (const std::uint64_t key : std::exchange(range.charged, {})) {
    const auto charge = charges_.find(key);
    if (--charge->second.ranges > 0) continue;
    held_bytes_ -= charge->second.bytes;
    charges_.erase(charge);
  }
  if (range.stage < Range::Stage::kKnown) return;
  held_pieces_ -= std::exchange(range.held_pieces, 0);
  const OpenShard& shard = *range.pieces.shard();
  if (shard.layout.kind() != ShardLayout::Kind::kInPlace) return;
  const Bytes bytes =
      shard.only_piece->bytes.substr(range.extent.begin, range.extent.end - range.extent.begin);
  if (range.stage > Range::Stage::kKnown) in_place_bytes_ -= bytes.size();
  // The shard stays mapped for its next runs, and what has been read of it would add up.
  if (shard.only_piece->home == LoadedPiece::Home::kInPlace &&
      cache_.table().mapped_bytes() > kIdleBytes) {
    unload(bytes);
  }
}

bool Prefetcher::warm_in_place(Range& range) {
  const std::shared_ptr<OpenShard>& open = range.pieces.shard();
  if (open->only_piece->home != LoadedPiece::Home::kInPlace) return true;
  const bool is_alone = fetcher_.placement().processes == 1;
  const bool checks = open->layout.has_checksums() &&
                      !fetcher_.placement().checks_late(cache_.table(), open->layout);
  fetcher_.run(Urgency::kAhead, range.pieces.handle(), open,
               [open, extent = range.extent, is_alone, checks] {
                 const Bytes shard = open->only_piece->bytes;
                 const Bytes part = shard.substr(extent.begin, extent.end - extent.begin);
                 // Among many processes, each checks only the blocks that it turns out to need.
                 if (!is_alone) return warm_in_background(part);
                 if (!checks) return warm(part);
                 constexpr std::uint64_t kBetweenInterrupts = 4 << 20;
                 for (std::uint64_t at = extent.begin; at < extent.end; at += kBetweenInterrupts) {
                   check_interrupt();
                   read_mapped(shard, [&] {
                     open->layout.check_in_place(
                         shard, at, std::min<std::uint64_t>(at + kBetweenInterrupts, extent.end));
                   });
                 }
               });
  return true;
}

// A sequel waits in the cache until it is needed. Its length grows with what has been read, so that
// a short run wastes little.
Sequel Prefetcher::sequel_of(const Range& range) const {
  const ShardRange& samples = range.samples;
  if (samples.continues_to <= samples.end) return {};
  const ShardLayout& layout = range.pieces.layout();
  const ShardEntry& entry = layout.file().entry;
  const std::uint64_t spare =
      std::min(fetcher_.placement().spare_cache, fetcher_.bytes_downloaded());
  // Where the place ends, if the samples up to there are of the shard's mean size.
  const std::uint64_t end = range.extent.end + (entry.raw.bytes - range.extent.end) *
                                                   (samples.continues_to - samples.end) /
                                                   (entry.samples - samples.end);
  return {layout.piece_at(end - 1) + 1, std::min(kMaxSequelBytes, spare / 4 / current_ranges_)};
}

}  // namespace mdsio
