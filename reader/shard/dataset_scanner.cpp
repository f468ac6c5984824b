#include "reader/shard/dataset_scanner.h"

#include <algorithm>

#include "base/wait.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

constexpr std::size_t kBlockBytes = 1 << 20;
constexpr std::size_t kBlockSamples = 1 << 16;
// Room for a shard of the default size, also as JSON.
constexpr std::size_t kSlotBytes = 96 << 20;
constexpr std::size_t kTotalBytes = 512 << 20;

std::size_t choose_threads(const Store& store, std::span<const ShardEntry> shards) {
  std::uint64_t largest = 1;
  for (const ShardEntry& shard : shards) largest = std::max(largest, shard.raw.bytes);
  return std::min(
      {kTotalBytes / std::min(largest, kSlotBytes), scan_threads(store), shards.size()});
}

std::size_t weight(const SampleGroup& block) {
  return block.data.size() + block.size() * sizeof block.ends[0];
}

}  // namespace

DatasetScanner::DatasetScanner(Store& store, std::span<const ShardEntry> shards,
                               std::uint64_t samples, Prepare prepare)
    : store_(store),
      waiting_(shards),
      samples_(samples),
      prepare_(std::move(prepare)),
      threads_(choose_threads(store, shards)),
      pool_(threads_) {}

std::optional<SampleGroup> DatasetScanner::next() {
  check_interrupt();
  std::unique_lock lock(mutex_);
  for (start_more(); !slots_.empty(); slots_.pop_front(), start_more()) {
    Slot& slot = slots_.front();
    wait_interruptibly(changed_, lock,
                       [&] { return slot.done || (slot.open && !slot.blocks.empty()); });
    if (slot.failure) std::rethrow_exception(slot.failure);
    if (slot.blocks.empty()) continue;
    SampleGroup block = std::move(slot.blocks.front());
    slot.blocks.pop_front();
    slot.bytes -= weight(block);
    changed_.notify_all();
    return block;
  }
  return std::nullopt;
}

// One more than the threads, so that all of them work while the first shard is taken.
void DatasetScanner::start_more() {
  for (; !waiting_.empty() && slots_.size() <= threads_; waiting_ = waiting_.subspan(1)) {
    Slot& slot = slots_.emplace_back();
    pool_.post([this, &slot, &shard = waiting_.front(), first = started_samples_] {
      std::exception_ptr failure;
      try {
        scan(shard, first, slot);
      } catch (...) {
        failure = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      slot.failure = std::move(failure);
      slot.done = true;
      changed_.notify_all();
    });
    started_samples_ += waiting_.front().samples;
  }
}

void DatasetScanner::scan(const ShardEntry& shard, std::uint64_t first, Slot& slot) {
  SampleGroup block{&shard, first};
  scan_shard(store_, shard, [&](Bytes sample) {
    const std::uint64_t number = block.first + block.size();
    if (number >= samples_) return;
    if (block.size() == kBlockSamples ||
        (block.size() != 0 && block.data.size() + sample.size() > kBlockBytes)) {
      hand_over(std::exchange(block, {&shard, number}), slot);
    }
    if (block.size() == 0) block.data.reserve(std::min(shard.raw.bytes, kBlockBytes));
    block.data += sample;
    block.ends.push_back(block.data.size());
  });
  if (block.size() != 0) hand_over(std::move(block), slot);
}

void DatasetScanner::hand_over(SampleGroup block, Slot& slot) {
  if (prepare_) prepare_(block);
  std::unique_lock lock(mutex_);
  if (slot.bytes > kSlotBytes) {
    slot.open = true;
    changed_.notify_all();
    wait_interruptibly(changed_, lock, [&] { return slot.bytes <= kSlotBytes; });
  }
  slot.bytes += weight(block);
  slot.blocks.push_back(std::move(block));
  if (slot.open) changed_.notify_all();
}

}  // namespace mdsio
