#include "reader/cache/shard_pieces.h"

#include <algorithm>

#include "reader/cache/recovery.h"
#include "reader/cache/shard_opener.h"

namespace mdsio {

void ShardPieces::throw_if_failed() const {
  if (!has_failed()) return;
  const auto lock = cache_->lock();
  std::rethrow_exception(handle_.state->error);
}

bool ShardPieces::open(Fetcher* fetcher, Urgency urgency) {
  wanted_.clear();
  held_ = 0;
  open_.reset();
  if (failed_mappings > 0) forget_failed_mapping();
  if (fetcher != nullptr) {
    open_ = open_shard(*fetcher, handle_, urgency);
  } else {
    const auto lock = cache_->lock();
    open_ = handle_.state->open;
  }
  if (!open_) return false;
  places_.assign(open_->slots.size(), 0);
  samples_begin_ = offset_position(layout().file().entry.samples + 1);
  size_ = layout().file().entry.raw.bytes;
  return true;
}

// The file may be readable again.
void ShardPieces::forget_failed_mapping() const {
  const auto lock = cache_->lock();
  const std::shared_ptr<OpenShard>& open = handle_.state->open;
  if (open && open->only_piece && failed_file_of(open->only_piece->bytes) != nullptr) {
    close_shard(*handle_.state);
  }
}

void ShardPieces::add(std::uint32_t number) {
  wanted_.push_back({number, nullptr});
  places_[number] = wanted_.size();
}

bool ShardPieces::hold() {
  if (held_ < wanted_.size()) {
    const auto lock = cache_->lock();
    for (; held_ < wanted_.size(); ++held_) {
      std::weak_ptr<LoadedPiece>& known = open_->slots[wanted_[held_].number].piece;
      std::shared_ptr<LoadedPiece>& piece = wanted_[held_].piece = known.lock();
      // Somebody may have truncated a file in the cache while it was idle.
      if (!piece || (piece->is_idle && piece->cached && piece->cached->is_truncated()) ||
          (piece->is_ready() && piece->cached && failed_file_of(piece->bytes) != nullptr)) {
        known = piece = std::make_shared<LoadedPiece>();
      }
    }
  }
  return std::ranges::all_of(wanted_, &WantedPiece::is_ready);
}

void ShardPieces::open_and_wait(Fetcher& fetcher) {
  cache_->poll([&] {
    throw_if_failed();
    return open(&fetcher, Urgency::kNow);
  });
}

bool ShardPieces::load_and_wait(Fetcher& fetcher) {
  cache_->poll([&] {
    throw_if_failed();
    if (is_open() && !hold()) load(fetcher, Urgency::kNow);
    return !is_open() || hold();
  });
  return is_open();
}

void ShardPieces::copy(Extent extent, char* out) const {
  while (extent.begin < extent.end) {
    const Bytes part = bytes_in(place_of(extent.begin), extent);
    out += part.copy(out, part.size());
    check_mapped(part);
    extent.begin += part.size();
  }
}

std::uint32_t ShardPieces::offset_at(std::uint32_t sample) const {
  std::array<char, 4> offset{};
  copy(offsets_of(sample, sample), offset.data());
  return mdsio::load<std::uint32_t>(offset.data());
}

void ShardPieces::throw_bad_extent(std::uint32_t sample, Extent extent) const {
  for (const WantedPiece& wanted : wanted_) {
    if (wanted.is_ready()) check_mapped(wanted.piece->bytes);
  }
  const ShardFile& file = layout().file();
  file.with_context(
      [&] { check_extent(sample, extent.begin, extent.end, file.entry.samples, size_); });
}

}  // namespace mdsio
