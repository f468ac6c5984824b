// What compact and delete share: rewriting shards, and swapping them in with one commit.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include <mdsio/rewrite.h>

#include "base/progress.h"
#include "index/commit.h"

namespace mdsio {

class Carrier;

/// The shards [begin, end) of the index, and the new `shards` that take their place.
struct Replacement {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::shared_ptr<const ShardConfig> config;
  /// The samples to leave out, counted from the first of these shards; sorted and disjoint.
  std::vector<SampleRange> dropped;
  std::vector<ShardEntry> shards;
  std::optional<std::uint64_t> piece_size{};  ///< By default that of the last of the old shards.
};

/// One replacement for each of `shards` that has a sample in the normalized `ranges`. Numbers past
/// the last shard are ignored.
std::vector<Replacement> plan_deletion(std::span<const ShardEntry> shards,
                                       std::span<const SampleRange> ranges);

/// Stores the samples of `sources`, except `how.dropped`, as new shards. Those of added columns go
/// to the hidden folder. Thread-safe.
std::vector<ShardEntry> rewrite_shards(const std::shared_ptr<Store>& store,
                                       std::span<const ShardEntry> sources, const Replacement& how,
                                       Progress* progress = nullptr);

/// `shards` with the replacements, which are in order. Retires those that they replace.
std::vector<ShardEntry> replace_shards(std::span<const ShardEntry> shards,
                                       std::span<const Replacement> plan, IndexEdit& edit);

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
  const std::shared_ptr<Store>& shared_store() const { return store_; }
  /// The index as it was read at the start.
  const Index& base() const { return base_; }

  /// Throws InvalidArgument if `shard` is in a subfolder, and so belongs to a merged dataset.
  void check_own(const ShardEntry& shard) const;
  /// Throws Conflict unless `index` is still in `lineage`.
  void check_lineage(const Index& index, const std::string& lineage) const;

  /// rewrite_shards(), for shards that this is to commit.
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
  bool try_commit(std::span<const Replacement> plan, const ShardEntry& last, Carrier& carrier);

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
