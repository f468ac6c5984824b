// The writer behind the public Writer. Ingestion, distributed writes and Python use it directly.
//
// It encodes samples, gives them to a ShardWriter, and publishes the stored shards through an
// AppendTransaction. One thread at a time may use it. With auto-commit, a thread of its own also
// publishes. Methods without a comment behave as those of Writer in <mdsio/writer.h>.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include <mdsio/writer.h>

#include "base/executor.h"
#include "base/fork.h"
#include "format/encode.h"
#include "writer/append_transaction.h"
#include "writer/column_growth.h"

namespace mdsio {

class ArrowRows;
struct ArrowType;

void warn_of_dropped_key(std::string_view key);

class DatasetWriter {
 public:
  /// `transaction` must have been made with the same `options`.
  DatasetWriter(WriterOptions options, AppendTransaction transaction);
  ~DatasetWriter() { abort(); }

  Store& store() const { return *transaction_.store(); }
  const Schema& schema() const { return schema_; }
  const ShardConfig& config() const { return *transaction_.shard_options().config; }
  /// The index as the writer found it. Valid until the first write or commit.
  const Index& opened_index() const { return transaction_.index(); }
  std::uint64_t samples() const { return samples_; }
  /// How many of samples() are published. Valid after an error too.
  std::uint64_t committed_samples() const { return committed_samples_; }
  std::uint64_t resume_from();
  std::optional<std::string> cursor();

  /// Turns auto-commit on, and calls `make_hook` on the writing thread whenever a shard ends and at
  /// each commit. The hook, which may be null, must describe exactly the samples whose write has
  /// returned. It runs in the commit that publishes them, after all earlier hooks.
  void auto_commit_with(std::function<CommitHook()> make_hook);

  void write(std::span<const Field> fields);
  /// Never changes the columns, and neither do the other methods below but grow().
  void write_row(std::span<const Value> values);
  /// Adds a sample that a SampleEncoder of schema() has made.
  void write_encoded(Bytes sample);
  void write_batch(std::span<const ColumnValues> columns);
  void write_batch(const ArrowSchema& schema, const ArrowArray& batch);
  void write_batch(ArrowArrayStream& stream);
  void count(std::string_view counter, std::uint64_t amount);

  bool evolves() const { return options_.evolve; }
  const ColumnGrowth& growth() const { return growth_; }
  /// Ends the open shard and goes on with `wider`, which growth() has given, unless those are the
  /// columns already. Throws InvalidValue, and changes nothing, if they cannot hold the row `next`.
  void grow(const Schema& wider, std::span<const Value> next);
  /// write_row() for a writer that evolves.
  void write_growing_row(std::span<const Value> values);

  /// For each column, the position of its field in `record`. Other fields go to drop_field().
  /// Throws InvalidArgument that names the dataset and the column.
  std::vector<std::size_t> match_record(const ArrowType& record);
  /// Warns that a field is not a column, once in the writer's life. In a batch for a writer that
  /// evolves it is an InvalidArgument.
  void drop_field(std::string_view name);
  /// Throws `error` with the dataset and the next sample's number added, as write_row() does.
  [[noreturn]] void rethrow_for_sample(const InvalidValue& error) const;

  void commit(const std::optional<std::string>& cursor);
  void finish(const std::optional<std::string>& cursor);
  void abort();

 private:
  void check_open();
  void check_may_write();
  void write_growing(std::span<const Field> fields);
  bool arrange(const Schema& schema, std::span<const Field> fields);
  void check_extra(std::span<const Field> fields);
  void check_cursor(const std::optional<std::string>& cursor) const;
  void fail(std::exception_ptr error);
  template <class Work>
  void fail_on_error(Work work);
  template <class Work>
  void fail_if_partial(Work work);
  template <class RowAt>
  void write_rows(std::size_t count, RowAt row_at);
  ArrowRows open_rows(const ArrowSchema& schema);
  void write_record_batch(ArrowRows& rows, const ArrowArray& batch);
  void append(std::span<const Bytes> parts);
  void begin(std::span<const Bytes> parts);
  CommitHook take_hook();
  std::unique_lock<std::mutex> lock_transaction();
  void publish(std::vector<ShardEntry> shards, bool all, const std::optional<std::string>& cursor);
  void auto_commit_loop();

  WriterOptions options_;
  std::mutex transaction_mutex_;
  AppendTransaction transaction_;
  Schema schema_ = transaction_.shard_options().config->schema;
  SampleEncoder encoder_{schema_};
  std::vector<Value> values_ = std::vector<Value>(schema_.size());
  const ColumnGrowth growth_{transaction_.known_columns(), schema_};
  std::vector<std::string> adapted_;  // What `values_` borrow, in a writer that evolves.
  Buffer batch_buffer_;               // Kept between batches, to avoid page faults.
  const Job opened_job_ = transaction_.job();
  std::optional<std::string> cursor_ = opened_job_.cursor;
  std::function<CommitHook()> make_hook_;
  Report counted_;  // What count() has added since the last hook was taken.
  std::uint64_t samples_ = 0;
  std::uint64_t samples_at_last_commit_ = 0;
  bool may_write_ = opened_job_.samples == 0;  // A resumed job must first ask where it stopped.
  bool auto_commit_ = !options_.job.empty() && options_.auto_commit;
  bool warned_of_extra_ = false;
  bool finished_ = false;
  WriterProgress progress_;
  std::atomic<bool> running_ = false;  // Whether a sample can skip the checks and begin().
  std::atomic<std::uint64_t> committed_samples_ = 0;

  std::mutex mutex_;              // Guards the next two.
  std::deque<CommitHook> hooks_;  // One for each shard that has ended and is not published.
  std::exception_ptr error_;

  std::optional<ShardWriter> shard_writer_;  // Empty once the writer is closed.
  std::optional<TaskGroup> committer_;
};

/// Owns a DatasetWriter. In the child of a fork the writer still belongs to the parent, so there it
/// can be neither used nor aborted.
class WriterHandle {
 public:
  WriterHandle(WriterOptions options, AppendTransaction transaction) {
    writer_.get_or_create(std::move(options), std::move(transaction));
  }

  /// Throws InvalidArgument in the child of a fork.
  DatasetWriter& get() const {
    if (DatasetWriter* writer = writer_.get()) return *writer;
    throw InvalidArgument("a writer cannot be used across a fork: open one in each process");
  }
  /// Does nothing in the child of a fork.
  void abort() const {
    if (DatasetWriter* writer = writer_.get()) writer->abort();
  }

 private:
  ProcessLocal<DatasetWriter> writer_;
};

}  // namespace mdsio
