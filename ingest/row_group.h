// The rows of an input, a few hundred kilobytes at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/error.h>

namespace mdsio::records {

inline constexpr std::size_t kRowGroupBytes = 256 << 10;
inline constexpr std::size_t kMaxRowBytes = 1 << 30;

enum class Syntax : std::uint8_t {
  kJsonLines,
  kJsonValues,  ///< Rows may span lines, so an invalid one hides where the next begins.
  kText,
  kSamples,  ///< Rows of a table, already encoded.
  kUnfit,    ///< One row of a table that could not be encoded. Its text says why.
};

/// A row's place in its group's text, without the white space and line end around it.
struct Row {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::uint64_t line = 0;  ///< From 1. In a table, the row's number.
  std::size_t indent = 0;  ///< Characters before it on that line.
};

struct RowGroup {
  Syntax syntax = Syntax::kJsonLines;
  Buffer text;
  std::vector<Row> rows;
  std::string unfit_column;
  /// Whether the last row is text without a line end, which a writer may still extend.
  bool ends_open = false;

  Bytes operator[](const Row& row) const { return {text.data() + row.offset, row.size}; }
};

/// Receives each group. It may swap in a used group, so that its memory is reused.
using RowGroupSink = std::function<void(RowGroup&)>;

/// An error that concerns only one row.
class BadRow : public InvalidValue {
 public:
  static constexpr std::string_view kInvalidJson = "invalid JSON";

  /// `reason` is a category for counting rejects. `offset` is the error's position in the row.
  BadRow(std::string_view reason, const std::string& message, std::string column = {},
         std::size_t offset = Bytes::npos)
      : InvalidValue(message, std::move(column)), reason_(reason), offset_(offset) {}
  /// For a value that its column refused.
  explicit BadRow(const InvalidValue& error)
      : BadRow("wrong value: " + error.column(), error.what(), error.column()) {}

  const std::string& reason() const { return reason_; }
  /// Whether this row can be skipped, which requires knowing where the next one begins.
  bool can_pass(const RowGroup& group) const {
    return group.syntax != Syntax::kJsonValues || reason_ != kInvalidJson;
  }
  /// "day2.jsonl:4812:17: expected ':'"
  std::string describe(std::string_view input, const RowGroup& group, const Row& row) const;
  /// Throws InvalidValue, with the position and what to do, unless `reject` sets this row aside.
  void throw_if_fatal(bool reject, std::string_view input, const RowGroup& group,
                      const Row& row) const;
  /// A line for a rejects file.
  std::string to_json(std::string_view input, const RowGroup& group, const Row& row) const;

 private:
  std::string reason_;
  std::size_t offset_;
};

}  // namespace mdsio::records
