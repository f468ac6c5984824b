// Takes views and added columns along when a commit replaces shards. Not thread-safe.
#pragma once

#include <unordered_map>

#include "maintain/rewriter.h"

namespace mdsio {

/// It keeps the shards that it has written for a commit that lost its race, to use them in the next
/// attempt. So all plans must drop the same samples. What is never committed is left for gc.
class Carrier {
 public:
  /// `gc_revision` is that of an index read before now.
  Carrier(std::shared_ptr<Store> store, std::uint64_t gc_revision)
      : store_(std::move(store)), gc_revision_(gc_revision) {}

  /// For a Change, before `plan` is applied to the edit's shards.
  void carry(std::span<const Replacement> plan, IndexEdit& edit);

 private:
  void carry(StoredView& view, std::span<const Replacement> plan, IndexEdit& edit) const;
  void carry(ColumnGroup& group, std::span<const SampleRange> dropped, IndexEdit& edit);

  std::shared_ptr<Store> store_;
  std::uint64_t gc_revision_;
  std::unordered_map<std::string, std::vector<ShardEntry>> rewritten_;  // By the old shard's file.
};

}  // namespace mdsio
