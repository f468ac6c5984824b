#include "reader/shard/dataset_scanner.h"

#include <algorithm>

#include "base/wait.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

constexpr std::size_t kGroupBytes = 1 << 20;
constexpr std::size_t kGroupSamples = 1 << 16;
// What one job holds before it hands over: a shard of the default size fits, also as JSON.
constexpr std::size_t kHeldBytes = 96 << 20;
constexpr std::size_t kTotalBytes = 512 << 20;

std::size_t choose_threads(const Store& store, std::span<const ShardEntry> shards) {
  std::uint64_t largest = 1;
  for (const ShardEntry& shard : shards) largest = std::max(largest, shard.raw.bytes);
  return std::min(
      {kTotalBytes / std::min(largest, kHeldBytes), scan_threads(store), shards.size()});
}

}  // namespace

DatasetScanner::DatasetScanner(Store& store, std::span<const ShardEntry> shards,
                               std::uint64_t samples, Prepare prepare, std::vector<bool> skipped)
    : store_(store),
      shards_(shards),
      skipped_(std::move(skipped)),
      samples_(samples),
      prepare_(std::move(prepare)),
      threads_(choose_threads(store, shards)),
      queue_(threads_) {}

std::optional<SampleGroup> DatasetScanner::next() {
  check_interrupt();
  while (ready_.empty()) {
    // One job more than threads, so that all of them work while the consumer has a shard.
    for (; started_ < shards_.size() && queue_.status().jobs <= threads_; ++started_) {
      const ShardEntry& shard = shards_[started_];
      const std::uint64_t first = std::exchange(started_samples_, started_samples_ + shard.samples);
      if (started_ < skipped_.size() && skipped_[started_]) continue;
      if (first >= samples_ && shard.samples != 0) continue;
      queue_.push_yielding(
          [this, &shard, first](const Queue::Yield& yield) { return scan(shard, first, yield); });
    }
    std::optional<Groups> groups = queue_.pop();
    if (!groups) return std::nullopt;
    ready_ = std::move(*groups);
  }
  SampleGroup group = std::move(ready_.front());
  ready_.pop_front();
  return group;
}

DatasetScanner::Groups DatasetScanner::scan(const ShardEntry& shard, std::uint64_t first,
                                            const Queue::Yield& yield) const {
  Groups groups;
  std::size_t held = 0, limit = kHeldBytes;
  const auto add = [&](SampleGroup group) {
    if (prepare_) prepare_(group);
    if (held > limit) {
      yield(std::exchange(groups, {}));
      held = 0;
      limit = kHeldBytes / 8;  // The consumer still has the first part.
    }
    held += group.data.size() + group.size() * sizeof group.ends[0];
    groups.push_back(std::move(group));
  };
  SampleGroup group{&shard, first};
  scan_shard(store_, shard, [&](Bytes sample) {
    const std::uint64_t number = group.first + group.size();
    if (number >= samples_) return;
    if (group.size() == kGroupSamples ||
        (group.size() != 0 && group.data.size() + sample.size() > kGroupBytes)) {
      add(std::exchange(group, {&shard, number}));
    }
    if (group.size() == 0) group.data.reserve(std::min(shard.raw.bytes, kGroupBytes));
    group.data += sample;
    group.ends.push_back(group.data.size());
  });
  if (group.size() != 0) add(std::move(group));
  return groups;
}

}  // namespace mdsio
