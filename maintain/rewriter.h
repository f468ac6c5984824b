// What compact and delete share: storing shards anew, and swapping them in with one commit.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include <mdsio/rewrite.h>

#include "base/progress.h"
#include "index/snapshot.h"

namespace mdsio {

/// Neighbouring shards of the index, and those that take their place.
struct Replacement {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::shared_ptr<const ShardConfig> config;
  /// The samples to leave out, counted from the first of these shards; sorted and apart.
  std::vector<SampleRange> dropped;
  std::vector<ShardEntry> shards;
};

std::uint64_t count_samples(std::span<const ShardEntry> shards);

/// Not thread-safe. Removes the shards that it stored and no commit can have named.
class Rewriter {
 public:
  /// Reads the index. `operation` names the commit.
  Rewriter(const Location& dataset, const StorageOptions& storage, std::string operation,
           bool dry_run);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  ~Rewriter();

  Store& store() const { return *store_; }
  /// As it was read at the start.
  const Index& base() const { return base_; }

  /// Throws InvalidArgument that points to the part, if `shard` is in a subfolder.
  void check_own(const ShardEntry& shard) const;
  /// Throws Conflict unless `index` is still in `lineage`.
  void check_lineage(const Index& index, const std::string& lineage) const;

  /// Stores the samples of `sources` but the `dropped` ones. Thread-safe.
  std::vector<ShardEntry> stage(std::span<const ShardEntry> sources, const Replacement& how,
                                Progress* progress = nullptr);

  /// Brings `last` in line with `index`, in which an append has filled its last shard.
  using Follow = std::function<void(Replacement& last, const Index& index)>;

  /// Stages the replacements, which are in order, and commits them. With `fence`, an appender that
  /// keeps filling the last shard is given a new one, so that `follow` can catch up.
  RewriteResult run(std::vector<Replacement> plan, const Progress::Listener& on_progress,
                    const Follow& follow, bool fence);

 private:
  void add_fence();
  void note_staged(std::span<const ShardEntry> shards);
  bool try_commit(std::span<const Replacement> plan, const ShardEntry& last);

  std::shared_ptr<Store> store_;
  std::string operation_;
  bool dry_run_;
  IndexSnapshot snapshot_;
  Index base_;
  std::optional<ShardEntry> fence_;
  std::mutex mutex_;
  std::vector<ShardEntry> unnamed_;  // Stored, and in no commit that may land.
};

}  // namespace mdsio
