// Reads many shards from start to end: several at once, in bounded memory, and handed over in
// order. One thread takes the blocks.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "base/executor.h"

namespace mdsio {

/// Neighbouring samples of one shard.
struct SampleGroup {
  const ShardEntry* shard = nullptr;
  std::uint64_t first = 0;  ///< The number of its first sample, counted through all the shards.
  std::string data;
  std::vector<std::size_t> ends;

  std::size_t size() const { return ends.size(); }
  Bytes operator[](std::size_t i) const {
    const std::size_t begin = i == 0 ? 0 : ends[i - 1];
    return Bytes(data).substr(begin, ends[i] - begin);
  }
};

class DatasetScanner {
 public:
  /// Runs on the scanning threads, and may replace the block's data.
  using Prepare = std::function<void(SampleGroup&)>;

  /// Gives the first `samples` samples. `store` and `shards` must outlive the scanner.
  DatasetScanner(Store& store, std::span<const ShardEntry> shards, std::uint64_t samples,
                 Prepare prepare = nullptr);

  /// Nothing at the end. Throws as scan_shard() does. A shard's hash is checked before its first
  /// block is given, unless the shard is too large to hold; then before its last.
  std::optional<SampleGroup> next();

 private:
  struct Slot {
    std::deque<SampleGroup> blocks;
    std::size_t bytes = 0;
    bool open = false;  // Whether its blocks may be taken.
    bool done = false;
    std::exception_ptr failure;
  };

  void start_more();
  void scan(const ShardEntry& shard, std::uint64_t first, Slot& slot);
  void hand_over(SampleGroup block, Slot& slot);

  Store& store_;
  std::span<const ShardEntry> waiting_;
  std::uint64_t samples_;
  std::uint64_t started_samples_ = 0;
  Prepare prepare_;
  std::size_t threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Slot> slots_;
  TaskGroup pool_;  // Last, so that its threads end first.
};

}  // namespace mdsio
