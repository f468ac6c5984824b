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
};

struct Index {
  std::vector<ShardEntry> shards;
  IndexState state;
  /// Top-level keys of other tools, with their JSON text. Commits keep them.
  std::map<std::string, std::string> other_keys;
  /// Why this index can be read but not changed, if that is so.
  std::string read_only_reason;

  std::uint64_t samples() const;
};

/// Reads a dataset's index afresh. Throws NotFound if there is none, and CorruptData.
Index read_index(const Location& dataset, const StorageOptions& options = {});

}  // namespace mdsio
