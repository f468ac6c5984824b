// Collects the input positions, counts and rejected rows of an ingestion. When a shard ends, they
// become a CommitHook, so that they are committed with it. One thread uses it; its hooks may run on
// another.
#pragma once

#include "ingest/column_rules.h"
#include "ingest/input_recorder.h"
#include "store/scratch.h"
#include "writer/append_transaction.h"

namespace mdsio::records {

/// Must outlive its hooks.
class PendingCommit {
 public:
  PendingCommit(Store& store, bool exclusive) : store_(store), recorder_(store, exclusive) {}

  InputRecorder& recorder() { return recorder_; }

  void accept() { ++counts_.accepted; }
  /// `line` goes to the rejects file.
  void reject(const std::string& reason, Bytes line);
  /// `input` is its name, for the log.
  void advance(Advance advance, const std::string& input);
  /// Records what the index keeps of `rules`, which must outlive this.
  void set_rules(const ColumnRules& rules) { rules_ = &rules; }
  /// For a known input under a new name or stamp. It is not worth a commit of its own.
  void recognise(Advance advance) { advances_.push_back(std::move(advance)); }

  /// Whether this run has had anything to commit.
  bool is_used() const { return has_changes_ || steps_ != 0; }
  /// A hook for all that was collected since the last one. Null if there is nothing new.
  CommitHook take_hook();

  /// Aborting the writer may interrupt a commit. If the index shows that the last attempted commit
  /// succeeded, returns the samples up to and including it; otherwise 0.
  std::uint64_t samples_if_committed() const;
  /// The counts of the hooks that go with the first `samples` samples, or of all if not given.
  Report counts(std::optional<std::uint64_t> samples = std::nullopt) const;

 private:
  Store& store_;
  InputRecorder recorder_;
  std::uint64_t steps_ = 0;
  bool has_changes_ = false;
  std::vector<Advance> advances_;
  std::vector<std::string> inputs_;
  const ColumnRules* rules_ = nullptr;
  Report counts_;
  std::optional<Scratch> rejects_;
  std::optional<Extents> new_rejects_;
  std::uint64_t samples_ = 0;  // In all hooks.
  std::string tried_commit_;
  std::uint64_t tried_samples_ = 0;
  // For each hook with rejected rows: the samples up to it, and its counts by reason.
  std::vector<std::pair<std::uint64_t, Report>> rejected_;
};

}  // namespace mdsio::records
