// What the library's own writers, such as ingestion, need of a Writer beyond its public face.
#pragma once

#include <mdsio/writer.h>

#include "index/commit.h"

namespace mdsio {

/// Records a producer's progress in the commit that publishes its samples. Like a Change, it may
/// run again after a lost race, on another thread, and throws to give up.
using Mark = std::function<void(Draft&)>;

void warn_of_dropped_key(std::string_view key);

class WriterInternals {
 public:
  explicit WriterInternals(Writer& writer) : writer_(writer) {}

  Store& store() const;
  /// The index as the writer found it. Valid until the first write or commit.
  const Index& opened_index() const;

  /// Calls `mark` on the writing thread at the end of each shard, and at each commit() or finish().
  /// Its result covers exactly the samples whose write has returned, and may be empty. Marks are
  /// applied in order. With `auto_commit`, full shards are committed as they land, as for a job.
  void set_marker(std::function<Mark()> mark, bool auto_commit);

  /// Adds a sample that a SampleEncoder of the writer's schema has made.
  void write_encoded(Bytes sample);

  /// The samples of this writer that are published. Valid after a fault too.
  std::uint64_t committed_samples() const;

  /// Throws the InvalidValue that write_row() would, for a value that a caller refused itself.
  [[noreturn]] void rethrow_for_sample(const InvalidValue& error) const;

 private:
  Writer& writer_;
};

}  // namespace mdsio
