// Finds out, while an input is read, how many of its first rows the dataset has. Not thread-safe.
//
// The rows are hashed in a chain, so each count of rows has a hash. The first row selects the
// records that can match, and the longest match wins. Usually that is the longest of them, or there
// is none, and the new rows follow in the same read. Otherwise the input is read again.
#pragma once

#include <array>

#include "ingest/ingested_inputs.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// The hash of an input's first rows. docs/format.md defines it.
using Chain = std::array<char, 16>;

class Matcher {
 public:
  /// `like` has the source and job of the input's records. With `by_count`, the source's latest
  /// record counts as matching whatever the rows are.
  Matcher(const IngestedInputs& ledger, std::string name, InputRecord like, bool by_count);

  /// Thrown where rows have passed that turn out to be new.
  struct ReadAgain : std::exception {};

  /// Drops the rows that the dataset has, and sets `chains` to the hash up to each other row.
  /// Throws ReadAgain, or InvalidArgument for a file that was rewritten.
  void admit(RowGroup& block, std::vector<Chain>& chains);
  /// After the last block. Throws as admit() does.
  void finish();

  /// Whether no ReadAgain can come any more.
  bool is_settled() const { return settled_; }
  /// The longest match so far.
  const std::optional<InputRecord>& base() const { return base_; }
  InputRecord record(std::uint64_t rows, const Chain& chain) const;

 private:
  std::uint64_t known_rows() const { return base_ ? base_->rows : 0; }
  bool is_new();
  void settle(std::uint64_t rows_passed);
  void check_history() const;
  [[noreturn]] void refuse_change() const;

  const IngestedInputs& ledger_;
  std::string name_;
  InputRecord like_;
  bool by_count_;
  std::uint64_t rows_ = 0;
  Chain chain_{};
  std::uint64_t next_count_ = 0;
  std::optional<InputRecord> base_;
  bool settled_ = false;
};

}  // namespace mdsio::records
