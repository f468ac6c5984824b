// The uncompressed bytes of one shard, as far as they have arrived. Thread-safe.
//
// Faults are CorruptData and StoreErrors that name the file, and CacheFaults.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "format/layout.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

class ShardData {
 public:
  /// What an data takes up.
  enum class Placement { kInPlace, kMemory, kCache };

  ShardData(ShardFile origin, Placement placement)
      : origin_(std::move(origin)), placement_(placement) {}
  ShardData(const ShardData&) = delete;
  ShardData& operator=(const ShardData&) = delete;
  virtual ~ShardData() = default;

  const ShardFile& origin() const { return origin_; }
  Placement placement() const { return placement_; }

  /// Whether all of the shard is here and checked.
  bool is_complete() const { return complete_.load(std::memory_order_acquire); }
  /// The samples of a complete data.
  const ShardView& view() const { return view_; }

  /// Whether its file in the cache was truncated since it was opened.
  virtual bool is_cut_short() const { return false; }

  /// Completes the data, on up to `threads` threads.
  virtual void fill(std::size_t threads) = 0;
  /// The bytes of `samples`, for which as little is fetched as is worth it.
  virtual std::vector<Bytes> fetch(std::span<const std::uint32_t> samples, std::size_t threads);

 protected:
  /// Checks the offsets of `shard`, and makes the data complete. Called once.
  void set_complete(Bytes shard);

 private:
  ShardFile origin_;
  Placement placement_;
  ShardView view_;
  std::atomic<bool> complete_ = false;
};

/// The complete data of an uncompressed local file. Its size is checked, and with
/// `validate_hash` its hash. Filling it only reads it ahead.
std::shared_ptr<ShardData> map_in_place(ShardFile origin);

}  // namespace mdsio
