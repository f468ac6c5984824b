// index.json: the shards of a dataset, and the state that mdsio keeps beside them. Plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

struct LogEntry {
  std::string id;
  std::uint64_t revision = 0;
  Time time;
  std::string operation;      ///< "create", "append", "merge" and so on.
  std::uint64_t samples = 0;  ///< In the dataset after this commit.
  std::string lineage;

  bool operator==(const LogEntry&) const = default;
};

/// Where a resumable write stands.
struct Job {
  std::uint64_t samples = 0;
  std::optional<std::string> cursor;
  std::string commit;  ///< The id of the job's last commit.

  bool operator==(const Job&) const = default;
};

/// A file that the index once named, or an earlier index. It stays until it is collected.
struct RetiredFile {
  std::string file;
  Time time;
  std::string lineage;  ///< Of an earlier index; empty for any other file.

  bool operator==(const RetiredFile&) const = default;
};

/// Rows that ingestion set aside, as JSON Lines.
struct RejectsFile {
  std::string file;
  std::uint64_t bytes = 0;

  bool operator==(const RejectsFile&) const = default;
};

/// What the writes to a dataset have counted.
struct Report {
  std::uint64_t accepted = 0;                     ///< Rows that ingestion added.
  std::map<std::string, std::uint64_t> rejected;  ///< Rows that it set aside, by reason.
  std::map<std::string, std::uint64_t> counters;  ///< From Writer::count().
  std::vector<RejectsFile> rejects;

  /// Adds the counts of `other`, but not its files. Throws InvalidArgument if one passes 2^62.
  void add_counts(const Report& other);
  std::uint64_t rejected_rows() const;
  bool operator==(const Report&) const = default;
};

/// Says that the first `rows` rows of an input have been taken. The strings but `job` are hashes.
struct InputRecord {
  std::string head;  ///< Of the first row.
  std::uint64_t rows = 0;
  std::string content;  ///< Of all those rows.
  std::string source;   ///< Of the input's path or URL; may be empty.
  std::string stamp;    ///< Of its name, size and version, if all of it was taken; may be empty.
  std::string job;

  bool operator==(const InputRecord&) const = default;
};

/// A file of InputRecords, which keeps them out of every reader's way.
struct InputList {
  std::string file;
  std::uint64_t records = 0;

  bool operator==(const InputList&) const = default;
};

/// What stands under the key "mdsio".
struct IndexState {
  /// Stays while the dataset only grows, so that a lineage and a count name a list of samples.
  std::string lineage;
  /// Rises by one with each commit. 0 for an index that another tool wrote or edited.
  std::uint64_t revision = 0;
  std::vector<LogEntry> log;  ///< The recent commits, oldest first.
  std::map<std::string, Job> jobs;
  std::vector<RetiredFile> retired;
  /// Uncommitted shards written up to this time may have been collected, by that revision.
  Time gc_cutoff;
  std::uint64_t gc_revision = 0;

  std::vector<InputRecord> inputs;     ///< The recent ones.
  std::vector<InputList> input_lists;  ///< The others, oldest first.
  Report report;                       ///< Of the writes to this folder itself.
  /// Those of the merged parts, by folder, and one file with all their rejects.
  std::map<std::string, Report> part_reports;
  std::optional<RejectsFile> part_rejects;
};

struct Index {
  std::vector<ShardEntry> shards;
  IndexState state;
  /// Top-level keys of other tools, with their JSON text. Commits keep them.
  std::map<std::string, std::string> other_keys;
  /// Why this index can be read but not changed, if that is so.
  std::string read_only_reason;

  std::uint64_t samples() const;
  /// The sum of the dataset's own report and those of its parts.
  Report report() const;
};

/// Reads a dataset's index afresh. Throws NotFound if there is none, and CorruptData.
Index read_index(const Location& dataset, const StorageOptions& options = {});

}  // namespace mdsio
