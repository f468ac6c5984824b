// One write, spread over the tasks of a cluster and published by one commit.
//
//   driver:  DistributedWrite write(out, options);       sends write.plan() to the tasks
//   task i:  PartWriter part(out, plan, i);  part.write(…);  sends part.finish() back
//   driver:  write.commit(receipts, tasks);
//
// Plans and receipts are short JSON texts with a version, and hold no secret.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <mdsio/writer.h>

namespace mdsio {

class PartTask;

/// The driver's half. Not thread-safe.
class DistributedWrite {
 public:
  /// Reads the index and writes nothing. Throws as a Writer does, but the columns may be left to
  /// the tasks. The last shard is never filled, so `tail` and `auto_commit` have no effect.
  DistributedWrite(const Location& out, const WriterOptions& options);
  DistributedWrite(DistributedWrite&&) noexcept;
  DistributedWrite& operator=(DistributedWrite&&) noexcept;
  ~DistributedWrite();

  /// Whether an earlier run of the job was committed. No task need run, and commit() does nothing.
  bool is_done() const;
  /// Those of the options, or in an append those of the last shard. Empty if there are neither.
  Columns columns() const;
  /// What each task needs besides the location and its credentials.
  std::string plan() const;

  /// Publishes partitions 0 to `partitions` - 1 in that order, and returns their samples.
  /// `receipts` may be in any order. Of several for one partition the first counts; the shards of
  /// the others, and of tasks that failed, are left for gc.
  ///
  /// Throws InvalidArgument if a receipt is missing, damaged or of another write, and NotFound if
  /// a shard is not in the store; the call may then be repeated. It cannot be repeated once it has
  /// tried to publish.
  std::uint64_t commit(std::span<const std::string> receipts, std::uint64_t partitions);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

struct PartOptions {
  /// Needed if the plan has none. All partitions must then have the same.
  Columns columns;
  StorageOptions storage;
};

/// A task's half: a Writer that stores shards but never touches the index. Any number of attempts
/// at one partition may run, also at once.
class PartWriter : public Writer {
 public:
  /// Throws InvalidArgument if the plan is damaged or of a newer version.
  PartWriter(const Location& out, std::string_view plan, std::uint64_t partition,
             const PartOptions& options = {});

  /// Stores the last shard, closes, and returns the receipt for the driver.
  std::string finish();

 private:
  PartWriter(const Location& out, std::shared_ptr<PartTask> task);
  std::shared_ptr<PartTask> task_;
};

/// The receipt for a partition without samples, which needs no columns.
std::string empty_receipt(std::string_view plan, std::uint64_t partition);

}  // namespace mdsio
