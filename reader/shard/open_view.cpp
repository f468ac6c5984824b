#include "reader/shard/open_view.h"

#include <algorithm>

#include "base/executor.h"
#include "base/wait.h"

namespace mdsio {
namespace {

constexpr std::uint64_t kCachedBits = 128 << 20;  // With their ranks they take 24 MiB.
constexpr std::size_t kLoadingThreads = 32;

}  // namespace

OpenView::OpenView(std::shared_ptr<Store> store, ViewTable table)
    : store_(std::move(store)), table_(std::move(table)) {
  bounds_.reserve(table_.entries.size() + 1);
  for (const ViewEntry& entry : table_.entries) bounds_.push_back(bounds_.back() + entry.kept);
}

std::pair<std::uint32_t, std::uint32_t> OpenView::locate(std::uint64_t index) const {
  const std::size_t shard = std::ranges::upper_bound(bounds_, index) - bounds_.begin() - 1;
  return {shard, index - bounds_[shard]};
}

OpenView::Bits OpenView::find(std::uint32_t shard) const {
  Cache& cache = cache_.get_or_create();
  const std::lock_guard lock(cache.mutex);
  const auto place = cache.places.find(shard);
  if (place == cache.places.end()) return nullptr;
  cache.recent.splice(cache.recent.begin(), cache.recent, place->second);
  return place->second->second;
}

OpenView::Bits OpenView::get(std::uint32_t shard) const {
  Bits bits = find(shard);
  if (bits) return bits;
  blocking([&] { bits = std::make_shared<RankedBitmap>(load_bitmap(*store_, table_, shard)); });
  Cache& cache = cache_.get_or_create();
  const std::lock_guard lock(cache.mutex);
  if (cache.places.contains(shard)) return bits;
  cache.places[shard] = cache.recent.emplace(cache.recent.begin(), shard, bits);
  cache.bits += bits->bits().size();
  for (; cache.bits > kCachedBits && cache.recent.size() > 1; cache.recent.pop_back()) {
    cache.bits -= cache.recent.back().second->bits().size();
    cache.places.erase(cache.recent.back().first);
  }
  return bits;
}

std::vector<OpenView::Bits> OpenView::get(std::span<const std::uint32_t> shards) const {
  std::vector<Bits> all(shards.size());
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    all[i] = find(shards[i]);
    if (!all[i]) missing.push_back(i);
  }
  if (missing.empty()) return all;
  blocking([&] {
    parallel_for(missing.size(), store_->local_path({}) ? 1 : kLoadingThreads,
                 [&](std::size_t i) { all[missing[i]] = get(shards[missing[i]]); });
  });
  return all;
}

}  // namespace mdsio
