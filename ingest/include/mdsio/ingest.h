// Appends files of records to a dataset, each once, and splits them for parallel work.
// Any number of threads and processes may ingest into one dataset. See docs/ingest.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/index.h>
#include <mdsio/writer.h>

struct ArrowArrayStream;

namespace mdsio {

enum class InputFormat {
  kAuto,  ///< By each input's name and first bytes.
  kJson,  ///< JSON Lines, an array of objects, or objects one after another.
  kText,  ///< One sample a line, with the column "text".
  kCsv,   ///< CSV or TSV.
  kFile,  ///< One sample a file, with the columns "path" and "data".
};

/// How CSV is written. What is left out is found from the first 64 KiB of each file.
struct CsvOptions {
  enum class Quoting {
    kDouble,     ///< "a ""quoted"" word"
    kBackslash,  ///< "a \"quoted\" word", as Spark writes
    kNone,       ///< Quotes are ordinary characters.
  };

  std::optional<char> separator;
  std::optional<Quoting> quoting;
  /// The line of the header, from 1. Those above it are left out.
  std::optional<std::uint64_t> header_line;
  /// The names of the columns, for files without a header.
  std::vector<std::string> names;
};

/// The files of input folders that are not taken, by the reason.
using PassedOver = std::map<std::string, std::vector<std::string>>;

struct IngestProgress {
  bool inferring = false;         ///< Whether this is the pass that finds the columns.
  std::uint64_t rows = 0;         ///< Processed in this pass.
  std::uint64_t bytes = 0;        ///< Read in this pass, as stored.
  std::uint64_t total_bytes = 0;  ///< 0 where that is not known, as with a pipe.
};

/// How inputs are read. An input is a file, a folder, a URL of either, or "-" for standard input.
struct InputOptions {
  InputFormat format = InputFormat::kAuto;
  /// For inputs that are URLs. By default the output's, if that is local or has the same scheme.
  std::optional<StorageOptions> storage;
  /// Fills `stream` with the rows of the local Parquet or Arrow file at `path`, or throws Error.
  /// Without it such files are refused.
  std::function<void(const std::string& path, ArrowArrayStream& stream)> read_table;
  /// Called often, on the calling thread.
  std::function<void(const IngestProgress&)> on_progress;
  /// Shell patterns for the files in folders. One without "/" is for a file's name, and any other
  /// for its path below the folder. A file must match one of `include`, if any, and none of
  /// `exclude`.
  std::vector<std::string> include, exclude;
  /// The key of a JSON document whose list holds the rows.
  std::string field;
  CsvOptions csv;
};

struct IngestOptions {
  /// With `columns`, other keys are left out, and a column whose encoding is empty gets the
  /// dataset's or an inferred one. A new dataset is compressed with zstd by default. The mode is
  /// always kAppend. With `job`, a pipe continues by its count of rows instead of its content.
  WriterOptions writer;
  InputOptions input;
  /// Sets bad rows aside in a rejects file, instead of stopping at the first. An input that cannot
  /// be read then raises only after the others have been taken.
  bool reject = false;
  /// Also appends rows that the dataset already has.
  bool force = false;
  /// Called once the columns are inferred, before any row is written.
  std::function<void(const Schema&)> on_inferred;
  /// Stops at the next bad row after so many have been set aside.
  std::optional<std::uint64_t> max_rejects;
  /// Reads and counts, but writes nothing.
  bool dry_run = false;
};

/// Each row that was read is accepted, rejected or known. Each file or pipe counts once: among
/// `inputs`, `known_inputs`, `empty_inputs`, `ignored` or `failed`.
struct IngestResult {
  Columns columns;                   ///< Empty if there was neither a dataset nor a row.
  Report report;                     ///< Of this call alone.
  std::uint64_t inputs = 0;          ///< Files and pipes that had new rows.
  std::uint64_t known_inputs = 0;    ///< Those whose rows had all been ingested before.
  std::uint64_t known_rows = 0;      ///< Rows, of any input, that had been ingested before.
  std::vector<std::string> ignored;  ///< Files in folders that are not taken for data.
  PassedOver passed_over;            ///< The same files.
  std::uint64_t empty_inputs = 0;
  /// With `reject`: the error of each input that could not be read to its end, by its name.
  std::map<std::string, std::string> failed;
};

/// Appends the rows of `inputs` that the dataset does not have yet. Progress is committed with each
/// full shard, so after an error or a crash the same call continues.
/// A bad row is an InvalidValue that names its file and line. Each Error says what was added.
IngestResult ingest(const Location& dataset, const std::vector<std::string>& inputs,
                    const IngestOptions& options = {});

struct PartitionOptions {
  static constexpr std::uint64_t kMaxParts = 10'000;
  /// How many files to make, from 1 to kMaxParts.
  std::uint64_t parts = 0;
  /// A key whose values are each spread evenly over the parts.
  std::optional<std::string> stratify;
  InputOptions input;
  StorageOptions storage;  ///< For the output.
};

struct PartitionResult {
  struct Part {
    std::string file;  ///< "part-00000.jsonl" and so on.
    std::uint64_t rows = 0;
  };
  std::vector<Part> parts;  ///< Fewer than asked for, where a part would be empty.
  /// With `stratify`: how many values the key has, and how many rows have none.
  std::uint64_t labels = 0;
  std::uint64_t unlabelled_rows = 0;
  std::vector<std::string> ignored;  ///< Files in a folder that are not taken for data.
  PassedOver passed_over;            ///< The same files.
};

/// Distributes the rows of `input` over JSON Lines files in the folder `out`, in one pass. The
/// files appear at the end, each whole. Throws AlreadyExists if `out` has parts.
PartitionResult partition_records(const std::string& input, const Location& out,
                                  const PartitionOptions& options);

}  // namespace mdsio
