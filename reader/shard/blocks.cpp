#include "reader/shard/blocks.h"

#include <algorithm>
#include <cstring>

#include "base/wait.h"
#include "format/hash.h"
#include "reader/shard/buffer_pool.h"

namespace mdsio {
namespace {

PieceTable even_blocks(std::uint64_t size) {
  PieceTable table;
  for (std::uint64_t begin = 0; begin < size; begin += kBlockSize) {
    const std::uint64_t end = std::min(size, begin + kBlockSize);
    table.push_back({.zip_begin = begin, .zip_end = end, .raw_begin = begin, .raw_end = end});
  }
  return table;
}

}  // namespace

void Blocks::divide_locked(Bytes trailer) {
  if (!table_.empty()) return;
  const ShardEntry& entry = file_.entry;
  std::optional<PieceTable> pieces;
  if (entry.zip && !trailer.empty()) {
    pieces = parse_piece_table(file_.codec(), trailer, entry.zip->bytes, entry.raw.bytes);
  }
  has_pieces_ = pieces && pieces->size() <= CacheLayout(entry).max_blocks;
  table_ = has_pieces_ ? std::move(*pieces) : even_blocks(entry.raw.bytes);
  states_.assign(table_.size(), State::kMissing);
}

bool Blocks::is_divided() {
  const std::lock_guard lock(mutex_);
  if (table_.empty() && cached_) {
    if (const auto trailer = cached_->trailer()) divide_locked(*trailer);
  }
  return !table_.empty();
}

bool Blocks::is_ready(BlockRange range) const {
  const std::lock_guard lock(mutex_);
  return std::all_of(states_.data() + range.first, states_.data() + range.end,
                     [](State state) { return state == State::kReady; });
}

std::size_t Blocks::count_ready() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(states_, State::kReady);
}

void Blocks::set_state(std::size_t block, State state) {
  const std::lock_guard lock(mutex_);
  if (states_[block] == State::kTaken) --taken_;
  states_[block] = state;
  if (state != State::kReady) return;
  ++changes_;
  changed_.notify_all();
}

void Blocks::await(const std::function<bool()>& attempt) {
  using Clock = std::chrono::steady_clock;
  // Other processes do not signal, so the pause also has an end.
  constexpr std::chrono::milliseconds kLongestPause{16};
  std::chrono::milliseconds pause{1};
  auto progress = Clock::now();
  std::unique_lock lock(mutex_);
  const std::exception_ptr earlier = error_;
  for (;;) {
    const std::uint64_t seen = changes_;
    lock.unlock();
    check_interrupt();
    try {
      if (attempt()) return;
    } catch (const StoreError&) {
      lock.lock();
      error_ = std::current_exception();
      ++changes_;
      changed_.notify_all();
      throw;
    }
    if (cached_ && Clock::now() - progress > kLockTimeout) {
      CacheFile::Editor(*cached_).require_progress();
    }
    lock.lock();
    if (changed_.wait_for(lock, pause, [&] { return changes_ != seen; })) progress = Clock::now();
    if (error_ != earlier) std::rethrow_exception(error_);
    pause = std::min(2 * pause, kLongestPause);
  }
}

Blocks::Claim::~Claim() {
  editor_.reset();
  const std::lock_guard lock(blocks_.mutex_);
  for (const std::size_t block : taken_) {
    if (blocks_.states_[block] != State::kTaken) continue;
    blocks_.states_[block] = State::kMissing;
    --blocks_.taken_;
  }
  if (has_all_) blocks_.all_taken_ = false;
}

const CacheFile::Editor& Blocks::Claim::editor() {
  if (!editor_) editor_.emplace(*blocks_.cached_);
  return *editor_;
}

bool Blocks::Claim::adopt(std::size_t block) {
  const std::uint64_t stored = blocks_.cached_->checksum_of(block);
  if (stored == 0 ||
      stored != stored_checksum(checksum(bytes_of(blocks_.table_[block], blocks_.shard())))) {
    return false;
  }
  blocks_.set_state(block, State::kReady);
  return true;
}

std::vector<BlockRange> Blocks::Claim::take(BlockRange range) {
  {
    const std::lock_guard lock(blocks_.mutex_);
    if (blocks_.all_taken_) return {};
    for (std::size_t block = range.first; block < range.end; ++block) {
      if (blocks_.states_[block] != State::kMissing) continue;
      taken_.push_back(block);
      blocks_.states_[block] = State::kTaken;
      ++blocks_.taken_;
    }
  }
  std::vector<BlockRange> ranges;
  for (std::size_t i = 0; i < taken_.size();) {
    const std::size_t block = taken_[i];
    if (blocks_.cached_ && !adopt(block) && !editor().try_lock(block)) {
      taken_.erase(taken_.begin() + static_cast<std::ptrdiff_t>(i));
      blocks_.set_state(block, State::kMissing);
      continue;
    }
    ++i;
    // Another process may have finished it between the first look and the lock.
    if (blocks_.cached_ && (blocks_.is_ready({block, block + 1}) || adopt(block))) continue;
    if (ranges.empty() || ranges.back().end != block) ranges.push_back({block, block});
    ++ranges.back().end;
  }
  return ranges;
}

bool Blocks::Claim::take_all() {
  {
    const std::lock_guard lock(blocks_.mutex_);
    if (blocks_.all_taken_ || blocks_.taken_ > 0) return false;
    has_all_ = blocks_.all_taken_ = true;
  }
  return !blocks_.cached_ || editor().try_lock_all();
}

void Blocks::Claim::divide(Bytes trailer) {
  if (blocks_.is_divided()) return;
  if (blocks_.cached_) editor().set_trailer(trailer);
  const std::lock_guard lock(blocks_.mutex_);
  blocks_.divide_locked(trailer);
}

std::vector<std::size_t> Blocks::Claim::missing() {
  std::vector<std::size_t> missing;
  for (std::size_t block = 0; block < blocks_.table_.size(); ++block) {
    if (!blocks_.is_ready({block, block + 1}) && !(blocks_.cached_ && adopt(block))) {
      missing.push_back(block);
    }
  }
  return missing;
}

char* Blocks::Claim::place(std::uint64_t offset, std::size_t size) const {
  if (!blocks_.memory_) return nullptr;
  fault_in(*blocks_.memory_, offset, size);
  return blocks_.memory_->data() + offset;
}

void Blocks::Claim::write(std::uint64_t offset, Bytes bytes) const {
  if (char* out = place(offset, bytes.size())) {
    std::memcpy(out, bytes.data(), bytes.size());
  } else {
    editor_->write(offset, bytes);
  }
}

void Blocks::Claim::finish(std::size_t block, std::optional<std::uint64_t> known) {
  if (blocks_.cached_) {
    const Bytes bytes = bytes_of(blocks_.table_[block], blocks_.shard());
    editor().set_checksum(block, stored_checksum(known ? *known : checksum(bytes)));
  }
  blocks_.set_state(block, State::kReady);
}

}  // namespace mdsio
