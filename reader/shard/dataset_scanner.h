// Reads many shards from start to end: several at once, in bounded memory, and handed over in
// order. Not thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "base/ordered_queue.h"

namespace mdsio {

/// Neighbouring samples of one shard.
struct SampleGroup {
  const ShardEntry* shard = nullptr;
  std::uint64_t first = 0;  ///< The number of its first sample, counted through all the shards.
  std::string data;
  std::vector<std::size_t> ends;
  std::vector<std::uint32_t> selected;  ///< For a filter to note the positions that pass it.

  std::size_t size() const { return ends.size(); }
  Bytes operator[](std::size_t i) const {
    const std::size_t begin = i == 0 ? 0 : ends[i - 1];
    return Bytes(data).substr(begin, ends[i] - begin);
  }
};

class DatasetScanner {
 public:
  /// Runs on the scanning threads, and may replace the group's data.
  using Prepare = std::function<void(SampleGroup&)>;

  /// Gives the first `samples` samples, but none of a shard that is flagged in `skipped`. `store`
  /// and `shards` must outlive the scanner.
  DatasetScanner(Store& store, std::span<const ShardEntry> shards, std::uint64_t samples,
                 Prepare prepare = nullptr, std::vector<bool> skipped = {});

  /// Nothing at the end. Throws as scan_shard() does. A shard's hash is checked before its first
  /// group is given, unless the shard is too large to hold; then before its last.
  std::optional<SampleGroup> next();

 private:
  using Groups = std::deque<SampleGroup>;
  using Queue = OrderedQueue<Groups>;

  Groups scan(const ShardEntry& shard, std::uint64_t first, const Queue::Yield& yield) const;

  Store& store_;
  std::span<const ShardEntry> shards_;
  std::vector<bool> skipped_;
  std::size_t started_ = 0;
  std::uint64_t samples_;
  std::uint64_t started_samples_ = 0;
  Prepare prepare_;
  std::size_t threads_;
  Groups ready_;
  Queue queue_;  // Last, so that its jobs end first.
};

}  // namespace mdsio
