// What the library's own writers, such as ingestion, need of a Writer beyond its public face.
#pragma once

#include <mdsio/writer.h>

#include "index/commit.h"

namespace mdsio {

/// Records a producer's progress in the commit that publishes its samples. Like a Change, it may
/// run again after a lost race, on another thread, and throws to give up.
using CommitHook = std::function<void(IndexEdit&)>;

/// Takes a writer's stored shards, in order, in place of a commit.
using Handover = std::function<void(std::vector<ShardEntry>, std::span<const CommitHook>)>;

void warn_of_dropped_key(std::string_view key);

class WriterInternals {
 public:
  explicit WriterInternals(Writer& writer) : writer_(writer) {}

  /// A writer that neither reads nor writes the index. Its shards are numbered from `first_number`.
  static Writer without_index(const Location& out, WriterOptions options,
                              std::uint64_t first_number, Handover handover);

  Store& store() const;
  /// The index as the writer found it. Valid until the first write or commit.
  const Index& opened_index() const;

  /// Calls `mark` on the writing thread at the end of each shard, and at each commit() or finish().
  /// Its result covers exactly the samples whose write has returned, and may be empty. Marks are
  /// applied in order. With `auto_commit`, full shards are committed as they land, as for a job.
  void set_marker(std::function<CommitHook()> mark, bool auto_commit);

  /// Adds a sample that a SampleEncoder of the writer's schema has made.
  void write_encoded(Bytes sample);

  /// The samples of this writer that are published. Valid after a fault too.
  std::uint64_t committed_samples() const;

  /// Throws the InvalidValue that write_row() would, for a value that a caller refused itself.
  [[noreturn]] void rethrow_for_sample(const InvalidValue& error) const;

  /// Throws unless the writer takes samples. Returns the number that messages give the next one.
  std::uint64_t check_may_write() const;
  /// Warns that a field is not a column, once in the writer's life.
  void drop_field(std::string_view name);
  /// Scratch memory that lasts from one batch to the next, which spares its page faults.
  Buffer& batch_memory();
  /// Makes `fault` stick, unless another already does.
  void fail(std::exception_ptr fault);

 private:
  Writer& writer_;
};

}  // namespace mdsio
