// The uncompressed bytes of one shard, as far as they have arrived. Thread-safe.
//
// Errors are CorruptData and StoreErrors that name the file, and CacheErrors.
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
  /// Where the bytes are.
  enum class Placement { kInPlace, kMemory, kCache };

  ShardData(ShardFile file, Placement placement) : file_(std::move(file)), placement_(placement) {}
  ShardData(const ShardData&) = delete;
  ShardData& operator=(const ShardData&) = delete;
  virtual ~ShardData() = default;

  const ShardFile& file() const { return file_; }
  Placement placement() const { return placement_; }

  /// Whether all of the shard is here and checked.
  bool is_complete() const { return complete_.load(std::memory_order_acquire); }
  /// The samples. Needs is_complete().
  const ShardView& view() const { return view_; }

  /// Whether its file in the cache was truncated since it was opened.
  virtual bool is_truncated() const { return false; }

  /// Fetches and checks the whole shard, on up to `threads` threads.
  virtual void fill(std::size_t threads) = 0;
  /// The bytes of `samples`. Fetches only their blocks, unless that is most of the shard.
  virtual std::vector<Bytes> fetch(std::span<const std::uint32_t> samples, std::size_t threads);

 protected:
  /// Checks the offsets of `shard`, and sets is_complete(). Called once.
  void set_complete(Bytes shard);

 private:
  ShardFile file_;
  Placement placement_;
  ShardView view_;
  std::atomic<bool> complete_ = false;
};

/// Maps an uncompressed local file. Its size is checked, and with
/// `validate_hash` its hash. Filling it only reads it ahead.
std::shared_ptr<ShardData> map_in_place(ShardFile file);

}  // namespace mdsio
