#include "reader/epoch/view_cursor.h"

#include <algorithm>

#include "reader/order/settings.h"

namespace mdsio {

void ViewCursor::want(std::uint32_t shard) {
  if (!view_->has_bitmap(shard)) return;
  const auto [held, is_new] = held_.try_emplace(shard);
  held->second.is_used = true;
  if (is_new) wanted_.push_back(shard);
}

void ViewCursor::load() {
  if (wanted_.empty()) return;
  const std::vector<OpenView::Bits> loaded = view_->get(wanted_);
  for (std::size_t i = 0; i < loaded.size(); ++i) held_[wanted_[i]].bits = loaded[i];
  wanted_.clear();
}

bool ViewCursor::try_hold(std::uint32_t shard) {
  if (!view_->has_bitmap(shard)) return true;
  if (const auto held = held_.find(shard); held != held_.end()) {
    held->second.is_used = true;
    return true;
  }
  if (OpenView::Bits bits = view_->find(shard)) {
    held_[shard] = {std::move(bits)};
    requested_.erase(shard);
    return true;
  }
  if (!requested_.insert(shard).second) return false;
  loader_.post([view = view_, shard] {
    try {
      view->get(shard);
    } catch (const std::exception&) {
      // Ignored: load() tries again when the shard is needed, and throws.
    }
  });
  return false;
}

void ViewCursor::release_unused() {
  std::erase_if(held_, [](const auto& held) { return !held.second.is_used; });
  for (auto& held : held_) held.second.is_used = false;
}

void ViewCursor::translate(const ShardRange& range, std::uint64_t bytes_per_sample,
                           std::vector<ShardRange>& stored) const {
  if (!view_->has_bitmap(range.shard)) return stored.push_back(range);
  if (range.begin == range.end) return;
  const RankedBitmap& bits = *held_.at(range.shard).bits;
  const std::uint32_t begin = bits.select(range.begin), end = bits.select(range.end - 1) + 1;
  // A gap is worth leaving out if it spans a piece.
  const std::uint64_t longest_gap = order::kRunBytes / std::max<std::uint64_t>(bytes_per_sample, 1);
  const std::uint64_t count = range.end - range.begin;
  if (end - begin - count <= count * longest_gap / 2) {
    const std::uint32_t last = std::max(range.continues_to, range.end) - 1;
    return stored.push_back({range.shard, begin, end, bits.select(last) + 1});
  }
  for (std::uint32_t rank = range.begin; rank < range.end; ++rank) {
    const std::uint32_t sample = bits.select(rank);
    if (rank == range.begin || sample - stored.back().end > longest_gap) {
      stored.push_back({range.shard, sample});
    }
    stored.back().end = stored.back().continues_to = sample + 1;
  }
}

}  // namespace mdsio
