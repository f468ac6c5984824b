// A DatasetScanner that also gives the samples their added columns. Not thread-safe.
#pragma once

#include "reader/shard/added_columns.h"
#include "reader/shard/dataset_scanner.h"

namespace mdsio {

/// A group's `shard` is always one of the dataset's own, and joined_schema() has its columns.
class JoinedScanner {
 public:
  /// As for DatasetScanner. `added` may be null; else it must cover `samples`, and outlive this.
  JoinedScanner(Store& store, std::span<const ShardEntry> shards, const AddedColumns* added,
                std::uint64_t samples, DatasetScanner::Prepare prepare, std::vector<bool> skipped);

  std::optional<SampleGroup> next();

 private:
  struct Part {
    std::unique_ptr<DatasetScanner> scanner;
    std::shared_ptr<const SampleGroup> group;  // The one that holds `position_`.
  };

  bool push_next();

  Store& store_;
  std::span<const ShardEntry> shards_;
  const AddedColumns* added_;
  std::uint64_t samples_;
  DatasetScanner::Prepare prepare_;
  std::vector<bool> skipped_;
  std::vector<Part> parts_;
  std::size_t shard_ = 0;
  std::uint64_t shard_begin_ = 0, position_ = 0;
  OrderedQueue<SampleGroup> queue_{default_threads()};  // Last, so that its jobs end first.
};

}  // namespace mdsio
