// Sorts more records than fit in memory into buckets that do, through a temporary file.
// Not thread-safe.
#pragma once

#include <algorithm>
#include <vector>

#include "base/wait.h"
#include "store/scratch.h"

namespace mdsio {

/// So many buckets that `records` of them give each about two million.
inline std::size_t buckets_for(std::uint64_t records) {
  return std::min<std::uint64_t>(records / 2'000'000 + 1, 8192);
}

template <class Record>
class Buckets {
 public:
  explicit Buckets(std::size_t count) : buckets_(count) {}

  std::size_t size() const { return buckets_.size(); }

  void add(std::size_t bucket, const Record& record) {
    auto& [recent, stored] = buckets_[bucket];
    recent.push_back(record);
    if (recent.size() < kBlockRecords) return;
    if (!file_) file_.emplace();
    stored.push_back(file_->append({reinterpret_cast<char*>(recent.data()), kBlockBytes}).offset);
    recent.clear();
  }

  /// Calls `take` for the records of a bucket, in the order added.
  template <class Take>
  void for_each(std::size_t bucket, Take take) const {
    std::vector<Record> block(kBlockRecords);
    for (const std::uint64_t offset : buckets_[bucket].stored) {
      check_interrupt();
      file_->file().read_at(offset, {reinterpret_cast<char*>(block.data()), kBlockBytes});
      std::ranges::for_each(block, take);
    }
    std::ranges::for_each(buckets_[bucket].recent, take);
  }

 private:
  static constexpr std::size_t kBlockRecords = 2048, kBlockBytes = kBlockRecords * sizeof(Record);

  struct Bucket {
    std::vector<Record> recent;
    std::vector<std::uint64_t> stored;  // The offsets of its full blocks.
  };

  std::vector<Bucket> buckets_;
  std::optional<Scratch> file_;
};

}  // namespace mdsio
