// What compact and delete share: rewriting shards, and swapping them in with one commit.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include <mdsio/rewrite.h>

#include "base/progress.h"
#include "index/snapshot.h"

namespace mdsio {

/// The shards [begin, end) of the index, and the new `shards` that take their place.
struct Replacement {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::shared_ptr<const ShardConfig> config;
  /// The samples to leave out, counted from the first of these shards; sorted and disjoint.
  std::vector<SampleRange> dropped;
  std::vector<ShardEntry> shards;
};

/// Not thread-safe. The destructor removes the new shards that no commit can have published.
class Rewriter {
 public:
  /// Reads the index. `operation` names the commit.
  Rewriter(const Location& dataset, const StorageOptions& storage, std::string operation,
           bool dry_run);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  ~Rewriter();

  Store& store() const { return *store_; }
  /// The index as it was read at the start.
  const Index& base() const { return base_; }

  /// Throws InvalidArgument if `shard` is in a subfolder, and so belongs to a merged dataset.
  void check_own(const ShardEntry& shard) const;
  /// Throws Conflict unless `index` is still in `lineage`.
  void check_lineage(const Index& index, const std::string& lineage) const;

  /// Stores the samples of `sources`, except `how.dropped`, as new shards. Thread-safe.
  std::vector<ShardEntry> rewrite(std::span<const ShardEntry> sources, const Replacement& how,
                                  Progress* progress = nullptr);

  /// Updates `last` after an append has filled the last shard that it replaces, giving `index`.
  using Rebase = std::function<void(Replacement& last, const Index& index)>;

  /// Rewrites the replacements, which are in order, and commits them. With `fence`, if appends keep
  /// changing the last shard, an empty shard is added for them to fill, so that the commit can
  /// succeed.
  RewriteResult run(std::vector<Replacement> plan, const Progress::Listener& on_progress,
                    const Rebase& rebase, bool fence);

 private:
  void add_fence();
  bool try_commit(std::span<const Replacement> plan, const ShardEntry& last);

  std::shared_ptr<Store> store_;
  std::string operation_;
  bool dry_run_;
  IndexSnapshot snapshot_;
  Index base_;
  std::optional<ShardEntry> fence_;
  std::mutex mutex_;
  std::vector<ShardEntry> unpublished_;  // Stored, and in no commit that may succeed.
};

}  // namespace mdsio
