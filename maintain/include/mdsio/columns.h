// Adds columns to the samples of a dataset. No existing shard changes: the columns that are added
// together form a group with shards of its own, which a reader fetches only if it needs them.
//
// The columns appear in one commit, so after an error but UnknownOutcome readers see no change.
// Adding the same columns again fills them in for the samples that were appended since.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/batch.h>
#include <mdsio/ingest.h>
#include <mdsio/rewrite.h>
#include <mdsio/writer.h>

namespace mdsio {

struct AddColumnsResult {
  Columns columns;
  std::uint64_t samples = 0;      ///< That got their values in this call.
  std::uint64_t unused_rows = 0;  ///< Of files that were joined on a key.
  std::uint64_t revision = 0;
};

struct ColumnJobOptions {
  Columns columns;
  /// The columns that the function reads. Empty for all.
  std::vector<std::string> inputs;
  /// Says what makes the values. Only a job of the same name resumes this one, or extends its
  /// columns.
  std::string name;
  std::string compression = "zstd";
  /// The most samples in a batch. Large samples come in smaller ones.
  std::uint64_t batch_size = 1000;
  StorageOptions storage;
};

/// Writes one row for each sample of `batch`, in its order.
using ColumnFunction = std::function<void(const Batch& batch, Writer& out)>;

class ColumnWork;

/// Computes columns part by part. A finished part is stored with the dataset, so any process may
/// run any part, any number of times, and a new job goes on where a killed one stopped. gc removes
/// the parts that are still uncommitted after its grace period. The const methods are thread-safe.
///
///   driver:  ColumnJob job(dataset, options);   sends job.plan() and job.parts() to the tasks
///   task:    ColumnJob(dataset, plan).run(part, function);
///   driver:  job.commit();
class ColumnJob {
 public:
  /// Reads the index and writes nothing. Throws AlreadyExists if one of the columns exists, unless
  /// a job of this name added exactly these.
  ColumnJob(const Location& dataset, const ColumnJobOptions& options);
  /// For a task. Throws InvalidArgument if the plan is damaged or of a newer version.
  static ColumnJob from_plan(const Location& dataset, std::string_view plan,
                             const StorageOptions& storage = {});

  /// A short JSON text with a version. It holds no secret.
  std::string plan() const;
  /// The samples that the job is to give values to.
  SampleRange samples() const;
  /// Those of them that are not done yet, in parts of about a shard.
  std::vector<SampleRange> parts() const;
  /// Throws InvalidArgument if the function writes more or fewer rows than a batch has.
  void run(SampleRange part, const ColumnFunction& function) const;
  /// Throws InvalidArgument if a part is not done, and Conflict if samples were deleted meanwhile.
  AddColumnsResult commit() const;

 private:
  explicit ColumnJob(std::shared_ptr<const ColumnWork> work) : work_(std::move(work)) {}

  std::shared_ptr<const ColumnWork> work_;
};

/// Runs a whole job on all cores, so `function` must be thread-safe.
AddColumnsResult add_columns(const Location& dataset, const ColumnJobOptions& options,
                             const ColumnFunction& function);

struct ColumnFilesOptions {
  /// The column that joins the files' rows to the samples. Each sample needs exactly one row, which
  /// several may share. Without it, the rows must be one for each sample, in order.
  std::optional<std::string> on;
  /// The keys to take, as for ingest(). By default all but `on`.
  Columns columns;
  std::string compression = "zstd";
  InputOptions input;
  StorageOptions storage;
  /// The revision, or its tag, for whose samples the rows were made. It is an error if their
  /// numbers have changed since.
  std::optional<std::uint64_t> revision{};
  std::string tag{};
};

/// Takes the values from files, which are read as ingest() reads them, into the temporary folder.
AddColumnsResult add_columns_from_files(const Location& dataset,
                                        const std::vector<std::string>& inputs,
                                        const ColumnFilesOptions& given = {});

/// Removes added columns, and leaves their files for gc. A group can only go as a whole.
void remove_columns(const Location& dataset, const std::vector<std::string>& columns,
                    const StorageOptions& storage = {});

}  // namespace mdsio
