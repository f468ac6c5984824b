// Finds out, while an input is read, how many of its first rows the dataset has. Not thread-safe.
//
// The rows are hashed in a chain, so every prefix of the input has a hash. The first row selects
// the candidate records, and the longest one that matches wins. Usually that is the longest
// candidate, or there is no candidate, and one read is enough. Otherwise some new rows have already
// been skipped, and the input is read again.
#pragma once

#include "ingest/chain.h"
#include "ingest/ingested_inputs.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// Throws the InvalidArgument for an input that begins as it did when `before` was recorded, but is
/// not what it was.
[[noreturn]] void refuse_rewritten(const std::string& name, const InputRecord& before);

class Matcher {
 public:
  /// `prototype` has the source and job of the input's records. With `by_count`, the source's
  /// latest record counts as matching whatever the rows are.
  Matcher(const IngestedInputs& ingested, std::string name, InputRecord prototype, bool by_count,
          Chain start);

  /// Thrown if skipped rows turn out to be new. The caller must read the input from its start.
  struct ReadAgain : std::exception {};

  /// Drops the rows that the dataset has, and returns the hash of the prefix that ends at
  /// each remaining row. Throws ReadAgain, or InvalidArgument for a file that was rewritten.
  std::vector<Chain> admit(RowGroup& group);
  /// After the last row group. Throws as admit() does.
  void finish();

  /// Whether the match is final, so that ReadAgain will not be thrown.
  bool is_settled() const { return settled_; }
  /// The longest match so far.
  const std::optional<InputRecord>& base() const { return base_; }
  std::uint64_t known_rows() const { return base_ ? base_->rows : 0; }
  InputRecord record(std::uint64_t rows, const Chain& chain) const;

 private:
  bool is_new();
  void settle(std::uint64_t rows_passed);
  void check_history() const;
  [[noreturn]] void refuse_change() const;

  const IngestedInputs& ingested_;
  std::string name_;
  InputRecord prototype_;
  bool by_count_;
  std::uint64_t rows_ = 0;
  const Chain start_;
  Chain chain_ = start_;
  std::uint64_t next_count_ = 0;
  std::optional<InputRecord> base_;
  bool settled_ = false;
};

}  // namespace mdsio::records
