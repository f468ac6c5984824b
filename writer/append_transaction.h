// Commits a writer's stored shards: creates a dataset, overwrites one, or appends to it.
// Not thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "index/commit.h"
#include "writer/shard_writer.h"

namespace mdsio {

/// Records a producer's progress in the commit that publishes its samples. It may run on another
/// thread, runs again if another writer commits first, and throws to cancel the commit.
using CommitHook = std::function<void(IndexEdit&)>;

/// Receives a writer's stored shards, in order, instead of a commit.
using ShardSink = std::function<void(std::vector<ShardEntry>, std::span<const CommitHook>)>;

class AppendTransaction {
 public:
  /// Reads the index, and checks that it can be written to as `options` say.
  /// If `needs_columns` is false, the columns may be given later to set_columns().
  AppendTransaction(Location out, const WriterOptions& options, bool needs_columns = true);
  /// For a task of a distributed write: reads nothing, and publish() gives the shards to
  /// `shard_sink`.
  AppendTransaction(Location out, const WriterOptions& options, std::uint64_t first_number,
                    ShardSink shard_sink);

  const std::shared_ptr<Store>& store() const { return store_; }
  /// The index as last read or written.
  const Index& index() const { return snapshot_.index; }
  /// The options for the ShardWriter whose shards this publishes.
  const ShardWriterOptions& shard_options() const { return shard_options_; }
  /// The job's record when it was last read or written.
  const Job& job() const { return job_; }

  /// With `evolve`: the columns of the shards that are appended to, as they were at the start.
  const Columns& known_columns() const { return known_columns_; }

  void set_columns(Schema schema);

  /// Prepares an empty `shard_writer`: sets its shard number and, with `fill`, copies in the
  /// samples of the tail (the dataset's last shard) if a sample of `next_bytes` fits after them.
  void begin(ShardWriter& shard_writer, bool fill, std::uint64_t next_bytes);

  /// Publishes `shards`, which are next in order, and returns the number of new samples. If it is
  /// certain that the commit failed, the shards are removed.
  std::uint64_t publish(std::vector<ShardEntry> shards, std::span<const CommitHook> hooks,
                        const std::optional<std::string>& cursor);

 private:
  struct FilledTail {
    ShardEntry shard;
    std::string lineage;
  };

  void load();
  void configure(const WriterOptions& options, const ShardConfig* last, bool needs_columns);
  void check_new_columns();
  void check(const IndexEdit& edit) const;
  void replace_tail(IndexEdit& edit, ShardEntry& first, std::vector<ShardEntry>& superseded);
  void remove(std::span<const ShardEntry> shards) const;
  void clean_up(bool overwritten);

  Location out_;
  StorageOptions storage_;
  std::shared_ptr<Store> store_;
  Mode mode_;  // kAppend after the first commit.
  std::string job_name_;
  bool evolve_ = false;
  Columns known_columns_;
  Job job_;
  IndexSnapshot snapshot_;
  ShardWriterOptions shard_options_;
  ShardSink shard_sink_;
  std::optional<FilledTail> tail_;  // Set if the next shard to publish starts with its samples.
  std::uint64_t gc_revision_ = 0;   // As read before the unpublished shards were begun.
};

}  // namespace mdsio
