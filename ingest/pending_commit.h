// What an ingestion has done since its last mark, to be committed with the shard that ends there.
// One thread uses it; its marks may run on another.
#pragma once

#include "ingest/ingested_inputs.h"
#include "store/scratch.h"
#include "writer/append_transaction.h"

namespace mdsio::records {

/// Must outlive its marks.
class PendingCommit {
 public:
  PendingCommit(Store& store, bool exclusive) : store_(store), keeper_(store, exclusive) {}

  LedgerKeeper& keeper() { return keeper_; }

  void accept() { ++counts_.accepted; }
  /// `line` goes to the rejects file.
  void reject(const std::string& reason, Bytes line);
  void advance(Advance advance);
  /// For a known input under a new name or stamp. It is not worth a commit of its own.
  void recognise(Advance advance) { advances_.push_back(std::move(advance)); }

  /// Whether there has been anything to commit.
  bool is_used() const { return has_news_ || steps_ != 0; }
  /// Empty if there is nothing new.
  CommitHook take_mark();

  /// The samples that the last commit to be tried goes up to, if the index shows that it landed;
  /// else 0. For after the writer has been aborted, which may have cut that commit short.
  std::uint64_t samples_if_landed() const;
  /// The counts of the marks that go with the first `samples` samples, or of all if not given.
  Report counts(std::optional<std::uint64_t> samples = std::nullopt) const;

 private:
  Store& store_;
  LedgerKeeper keeper_;
  std::uint64_t steps_ = 0;
  bool has_news_ = false;
  std::vector<Advance> advances_;
  Report counts_;
  std::optional<Scratch> rejects_;
  std::optional<Extents> new_rejects_;
  std::uint64_t samples_ = 0;  // In all marks.
  std::string tried_commit_;
  std::uint64_t tried_samples_ = 0;
  // The reasons of each mark that has any, and the samples up to it.
  std::vector<std::pair<std::uint64_t, Report>> rejected_;
};

}  // namespace mdsio::records
