// Writes samples to a dataset. One thread at a time may use a Writer; any number of Writers, in any
// number of processes, may append to one dataset.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include <mdsio/error.h>
#include <mdsio/schema.h>
#include <mdsio/store.h>
#include <mdsio/value.h>

// Of the Arrow C data and stream interfaces. Any Arrow library defines them.
struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

namespace mdsio {

class WriterHandle;

/// What a Writer does if the dataset exists.
enum class Mode {
  kCreate,     ///< An existing dataset is an error.
  kAppend,     ///< Adds to the dataset, or creates it.
  kOverwrite,  ///< The old dataset stays readable until the commit, and is then removed.
};

/// What an append does with a last shard that is not full.
enum class Tail {
  kFill,  ///< Writes the last shard again with the new samples, as one long run would have.
  kNew,   ///< Starts a new shard and reads nothing: quicker for frequent small appends.
};

struct WriterProgress {
  std::uint64_t shards = 0;  ///< Stored so far.
  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;
};

/// In an append, the columns and shard settings that are left out come from the last shard.
struct WriterOptions {
  /// The encoding of each column, such as {{"id", "int"}}; see docs/writing.md.
  Columns columns;
  /// "zstd", "zstd:7", "lz4", "gz", "bz2", "br" or "snappy". Empty, the default, means none.
  std::optional<std::string> compression;
  /// By default xxh3_64, which costs next to nothing. An empty list means none.
  std::optional<std::vector<std::string>> hashes;
  /// Bytes in a shard before compression; 64 MiB by default. 0 means the format's 4 GiB.
  std::optional<std::uint64_t> size_limit;
  /// Also cuts shards by count. 0 means no limit.
  std::uint64_t max_samples = 0;
  /// By default kCreate, or kAppend with a job.
  std::optional<Mode> mode;
  Tail tail = Tail::kFill;

  /// Makes the write resumable: each commit records how far the job has come.
  std::string job;
  /// Whether a job commits its full shards as they are stored, about once a second at most.
  bool auto_commit = true;

  StorageOptions storage;
  /// A folder for the part of a shard past 256 MiB. By default the dataset's own folder if that is
  /// local, else the temporary folder.
  std::string local;
  /// Also keeps the new shards and the index in `local`.
  bool keep_local = false;
  /// How many times a shard whose upload failed is sent again.
  unsigned retry = 2;
  /// Shards on their way to the store at once, each held in memory. 0 chooses by size and cores.
  unsigned max_workers = 0;
  /// Called after each shard is stored, on one of the writer's threads, one call at a time.
  std::function<void(const WriterProgress&)> on_progress;
  /// Lets the columns grow: see docs/writing.md.
  bool evolve = false;
  /// For zstd and lz4: the bytes that random access decompresses at a time. It is a power of two
  /// from 1 KiB to 1 MiB, the default. Smaller pieces compress less well.
  std::optional<std::uint64_t> piece_size{};
};

/// One column of a batch to be written. Borrows its name and values.
struct ColumnValues {
  /// From a vector of numbers, of strings, of vectors of numbers, and so on.
  template <std::ranges::random_access_range R>
    requires std::is_lvalue_reference_v<std::ranges::range_reference_t<const R>>
  ColumnValues(std::string_view name, const R& values)
      : ColumnValues(name, std::ranges::size(values),
                     [&values](std::size_t i) { return Value(std::ranges::begin(values)[i]); }) {}
  /// `at` may be called twice for a row. Its result must be valid until its next call.
  ColumnValues(std::string_view name, std::size_t size, std::function<Value(std::size_t)> at)
      : name(name), size(size), at(std::move(at)) {}

  std::string_view name;
  std::size_t size;
  std::function<Value(std::size_t)> at;
};

/// The columns that can hold every non-null value of record batches with this schema.
/// Throws InvalidArgument that names a column whose type cannot be stored.
Columns columns_from_arrow(const ArrowSchema& schema);

/// Readers see nothing before commit() or finish(), unless a job commits by itself. Any error but a
/// refused value fails the writer: each later call throws it again, and nothing more is published.
class Writer {
 public:
  /// Reads the index and writes nothing. Throws AlreadyExists, or InvalidArgument for a setting.
  Writer(const Location& out, WriterOptions options);
  Writer(Writer&&) noexcept;
  Writer& operator=(Writer&&) noexcept;
  /// Aborts, unless finished.
  ~Writer();

  /// The columns, in their stored order. With `evolve` they can grow with each sample.
  const Schema& schema() const;

  /// Adds a sample. Fields that are not columns are dropped, with one warning.
  /// Throws InvalidValue, which names the column and the sample; the writer stays usable.
  void write(std::span<const Field> fields);
  void write(std::initializer_list<Field> fields) { write({fields.begin(), fields.size()}); }
  /// The same with one value for each column, in the order of schema().
  void write_row(std::span<const Value> values);

  /// Adds to a counter in the dataset's report, such as "tokens". The amount is committed with the
  /// samples written before this call, so count a sample after writing it.
  void count(std::string_view counter, std::uint64_t amount = 1);

  /// Adds all rows of a batch, or none: after an InvalidValue, which names the column and the row,
  /// the writer is as it was.
  void write_batch(std::span<const ColumnValues> columns);
  void write_batch(std::initializer_list<ColumnValues> columns) {
    write_batch({columns.begin(), columns.size()});
  }
  /// The same for an Arrow record batch, which stays the caller's to release.
  void write_batch(const ArrowSchema& schema, const ArrowArray& batch);
  /// Adds each record batch of `stream`, which stays the caller's to release. Once rows are
  /// written, any error fails the writer, so that a part of the stream is never published as the
  /// whole.
  void write_batch(ArrowArrayStream& stream);

  /// How many samples this writer has accepted.
  std::uint64_t samples() const;

  /// How many samples earlier runs of the job stored, which the producer must skip. A job that has
  /// stored samples must call this or cursor() before it writes.
  std::uint64_t resume_from();
  /// What the job last gave to commit() or finish().
  std::optional<std::string> cursor();

  /// Publishes all samples so far, durably. `cursor` needs a job with `auto_commit` off.
  void commit(const std::optional<std::string>& cursor = std::nullopt);
  /// Commits and closes. A second call does nothing.
  void finish(const std::optional<std::string>& cursor = std::nullopt);
  /// Closes without publishing more, and removes the shards that were not published.
  void abort();

 protected:
  explicit Writer(std::unique_ptr<WriterHandle> handle);

 private:
  std::unique_ptr<WriterHandle> handle_;
};

}  // namespace mdsio
