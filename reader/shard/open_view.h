// A view's table, and the bitmaps that this process has used lately. Thread-safe, and usable in the
// child of a fork. Loading waits, and throws StoreError and CorruptData.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "base/fork.h"
#include "index/view_files.h"

namespace mdsio {

class OpenView {
 public:
  using Bits = std::shared_ptr<const RankedBitmap>;

  OpenView(std::shared_ptr<Store> store, ViewTable table);

  const ViewTable& table() const { return table_; }
  /// The samples that the view holds.
  std::uint64_t size() const { return bounds_.back(); }
  std::uint32_t kept(std::size_t shard) const {
    return shard < table_.entries.size() ? table_.entries[shard].kept : 0;
  }
  /// The shard of the view's sample `index`, and how many of the view's come before it there.
  std::pair<std::uint32_t, std::uint32_t> locate(std::uint64_t index) const;
  /// False where the view holds the whole shard, or nothing of it.
  bool has_bitmap(std::uint32_t shard) const { return !table_.entries[shard].is_uniform(); }

  /// Null unless it is loaded.
  Bits find(std::uint32_t shard) const;
  Bits get(std::uint32_t shard) const;
  /// Loads several at once.
  std::vector<Bits> get(std::span<const std::uint32_t> shards) const;

 private:
  struct Cache {
    std::mutex mutex;
    std::list<std::pair<std::uint32_t, Bits>> recent;  // The last used first.
    std::unordered_map<std::uint32_t, decltype(recent)::iterator> places;
    std::uint64_t bits = 0;
  };

  std::shared_ptr<Store> store_;
  ViewTable table_;
  std::vector<std::uint64_t> bounds_{0};
  mutable ProcessLocal<Cache> cache_;
};

}  // namespace mdsio
