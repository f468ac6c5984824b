// The job behind the public ColumnJob. Python uses it directly.
#pragma once

#include "maintain/columns/group_edit.h"
#include "reader/epoch/epoch_reader.h"
#include "reader/epoch/snapshot.h"
#include "writer/dataset_writer.h"

namespace mdsio {

/// Immutable. Its methods are those of ColumnJob.
class ColumnWork {
 public:
  ColumnWork(const Location& dataset, const ColumnJobOptions& options);
  ColumnWork(const Location& dataset, std::string_view plan, const StorageOptions& storage);

  std::string plan() const;
  SampleRange samples() const { return edit_.samples; }
  std::vector<SampleRange> parts() const;
  AddColumnsResult commit() const;
  /// What the function reads.
  const DatasetSnapshot& inputs() const { return *snapshot_; }
  const std::vector<std::string>& input_names() const { return inputs_; }

 private:
  friend class ColumnPart;

  void open_inputs(const std::optional<std::uint64_t>& revision);
  std::string hash() const;
  void cut(SampleRange gap, std::vector<SampleRange>& parts) const;

  std::shared_ptr<Store> store_;
  GroupEdit edit_;
  std::vector<std::string> inputs_;
  std::string compression_;
  std::uint64_t batch_size_ = 0;
  std::uint64_t revision_ = 0, gc_revision_ = 0;  // When the job was planned.
  std::shared_ptr<const DatasetSnapshot> snapshot_;
  std::vector<std::uint64_t> bounds_{0};  // Where each shard of the inputs begins.
};

/// One attempt at a part: hands out its batches, and takes their rows through a writer.
/// Not thread-safe.
class ColumnPart {
 public:
  /// Throws OutOfRange unless the part lies within the job.
  ColumnPart(std::shared_ptr<const ColumnWork> work, SampleRange part);

  /// Call it once. Only next() may finish the writer.
  std::unique_ptr<WriterHandle> open_writer();
  /// The next batch, once `writer` has a row for each sample so far. After the last, it stores the
  /// part and returns nothing.
  std::optional<Batch> next(DatasetWriter& writer);

 private:
  std::shared_ptr<const ColumnWork> work_;
  SampleRange part_;
  std::unique_ptr<EpochReader> reader_;
  std::uint64_t handed_out_ = 0, last_batch_ = 0;
  std::vector<ShardEntry> shards_;
};

}  // namespace mdsio
