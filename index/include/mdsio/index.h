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

/// One commit, as `mds log` shows it.
struct LogEntry {
  std::string id;
  std::uint64_t revision = 0;
  Time time;
  std::string operation;      ///< "create", "append", "merge" and so on.
  std::uint64_t samples = 0;  ///< In the dataset after this commit.
  std::string lineage;
  /// For an ingestion: the names of the first few inputs that it took rows from, and how many did.
  std::vector<std::string> inputs{};
  std::uint64_t input_count = 0;

  bool operator==(const LogEntry&) const = default;
};

/// Neighbouring revisions of one lineage that have left the log.
struct EarlierRevisions {
  std::string lineage;
  std::uint64_t first = 0, count = 0;
  std::uint64_t samples = 0;  ///< After the last of them.
  /// Decimal numbers, each followed by a space: the samples of the first, and what each other
  /// added.
  std::string added;

  bool operator==(const EarlierRevisions&) const = default;
};

/// The progress of a resumable write.
struct Job {
  std::uint64_t samples = 0;
  std::optional<std::string> cursor;
  std::string commit;  ///< The id of the job's last commit.

  bool operator==(const Job&) const = default;
};

/// A file that the index no longer names, or an earlier index. It stays until gc removes it.
struct RetiredFile {
  std::string file;
  Time time;
  std::string lineage;           ///< Of an earlier index; empty for any other file.
  std::uint64_t tail_bytes = 0;  ///< Of a last shard that an append replaced; 0 for any other.

  bool operator==(const RetiredFile&) const = default;
};

/// Rows that ingestion set aside, as JSON Lines.
struct RejectsFile {
  std::string file;
  std::uint64_t bytes = 0;
  std::uint64_t revision = 0;  ///< The one that set its first row aside; 0 if unknown.

  bool operator==(const RejectsFile&) const = default;
};

/// The counts that the writes to a dataset have accumulated.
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

/// Records that the first `rows` rows of an input were ingested. All strings but `job` are hashes.
struct InputRecord {
  std::string head;  ///< Of the first row.
  std::uint64_t rows = 0;
  std::string content;  ///< Of all those rows.
  std::string source;   ///< Of the input's path or URL; may be empty.
  std::string stamp;    ///< Of its name, size and version. May be empty, as after a partial read.
  std::string job;
  /// The revisions that added the first and the last of those rows; 0 if unknown.
  std::uint64_t first_revision = 0, revision = 0;

  bool operator==(const InputRecord&) const = default;
};

/// A file of older InputRecords. They are kept outside the index so that readers need not parse
/// them.
struct InputList {
  std::string file;
  std::uint64_t records = 0;

  bool operator==(const InputList&) const = default;
};

/// A revision that is kept readable under a name.
struct TaggedRevision {
  std::uint64_t revision = 0;
  Time time;  ///< When it was tagged.
  std::string lineage;
  std::uint64_t samples = 0;
  std::string file;  ///< A copy of that revision's index.
};

/// A stored selection among a dataset's first samples.
struct StoredView {
  std::string id;              ///< Random. It stays while the view is extended.
  std::uint64_t revision = 0;  ///< The one that made it.
  /// Its definition. Both are empty if it was made from a list of samples.
  std::string where, unique;
  std::uint64_t covered = 0;  ///< It has judged so many samples,
  std::uint64_t kept = 0;     ///< and holds so many of them.
  std::string file;           ///< Its count for each shard, and where the bitmaps are.

  bool is_list() const { return where.empty() && unique.empty(); }
};

/// Columns that were added together to a dataset's first samples, in shards of their own.
struct ColumnGroup {
  std::string id;              ///< Random. It stays while the group is extended.
  std::uint64_t revision = 0;  ///< The one that made it.
  Columns columns;
  std::string job;  ///< What made the values. Only the same job may add more.
  std::uint64_t covered = 0;
  std::uint64_t bytes = 0;  ///< Of its shards, as stored.
  std::string file;         ///< The list of its shards.
};

/// What the commits `first` to `last` changed besides the shards, as it was before them.
struct Undo {
  std::uint64_t first = 0, last = 0;
  Time begin, end;                                 ///< Of those two commits.
  std::map<std::string, std::optional<Job>> jobs;  ///< Nothing for one that was new.
  std::optional<Report> report;                    ///< Without its files.
  std::map<std::string, std::uint64_t> covered;    ///< Of views and groups, by their ids.
};

/// The value of the key "mdsio" in index.json.
struct IndexState {
  /// Unchanged while the dataset only grows, so a lineage and a count identify a list of samples.
  std::string lineage;
  /// Rises by one with each commit. 0 for an index that another tool wrote or edited.
  std::uint64_t revision = 0;
  std::vector<LogEntry> log;  ///< The recent commits, oldest first.
  std::map<std::string, Job> jobs;
  std::vector<RetiredFile> retired;
  /// The gc of revision `gc_revision` may have removed uncommitted shards written up to this time.
  Time gc_cutoff;
  std::uint64_t gc_revision = 0;

  std::vector<InputRecord> inputs;     ///< The recent ones.
  std::vector<InputList> input_lists;  ///< The others, oldest first.
  Report report;                       ///< Of the writes to this folder itself.
  /// The reports of the merged parts, by folder, and one file with all their rejects.
  std::map<std::string, Report> part_reports;
  std::optional<RejectsFile> part_rejects;

  std::vector<EarlierRevisions> history;  ///< Before the log, oldest first.
  /// When a commit last took over an index that another tool had written or edited.
  Time adopted;
  /// The columns whose encoding ingestion chose. No value is rounded or converted to fit those.
  std::vector<std::string> inferred;
  /// The json columns of text or null, in which a CSV cell is text whatever else it spells.
  std::vector<std::string> nullable_text;

  std::map<std::string, TaggedRevision> tags;
  std::map<std::string, StoredView> views;
  std::vector<ColumnGroup> groups;
  std::vector<Undo> undo;  ///< Within this lineage, oldest first.
  /// The jobs and inputs of earlier revisions are unknown, because release 0.1.0 committed since.
  std::uint64_t undo_from = 0;
};

/// All of index.json. The shards are in the order of their samples.
struct Index {
  std::vector<ShardEntry> shards;
  IndexState state;
  /// Top-level keys of other tools, with their JSON text. Commits keep them.
  std::map<std::string, std::string> other_keys;
  /// Why this index cannot be changed. Empty if it can.
  std::string read_only_reason;

  std::uint64_t samples() const;
  /// The sum of the dataset's own report and those of its parts.
  Report report() const;
};

/// Reads a dataset's index afresh. Throws NotFound if there is none, and CorruptData.
Index read_index(const Location& dataset, const StorageOptions& options = {});

}  // namespace mdsio
