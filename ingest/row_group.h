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
/// So many bytes before each row of a table are the hash of all that it has in its input.
inline constexpr std::size_t kRowHashBytes = 16;

enum class Syntax : std::uint8_t {
  kJsonLines,
  kJsonValues,  ///< Rows may span lines, so an invalid one hides where the next begins.
  kText,
  kFields,   ///< Rows of CSV, of an archive or of whole files: see fields.h.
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
  bool unfit_can_evolve = false;
  /// Whether the last row is text without a line end, which a writer may still extend.
  bool ends_open = false;

  Bytes operator[](const Row& row) const { return {text.data() + row.offset, row.size}; }
  bool is_table() const { return syntax == Syntax::kSamples || syntax == Syntax::kUnfit; }
  /// What tells the row from others, whatever the columns keep of it.
  Bytes identity(const Row& row) const {
    return is_table() ? Bytes(text.data() + row.offset - kRowHashBytes, kRowHashBytes)
                      : (*this)[row];
  }
};

/// Receives each group. It may swap in a used group, so that its memory is reused.
using RowGroupSink = std::function<void(RowGroup&)>;

/// Collects rows that are made one by one, and passes them on in groups. Not thread-safe.
class RowGroupBuilder {
 public:
  RowGroupBuilder(Syntax syntax, RowGroupSink sink) : syntax_(syntax), sink_(std::move(sink)) {}

  /// What is appended here becomes the next row.
  Buffer& text() { return group_.text; }
  /// Leaves what has been appended so far out of the row.
  void begin_row() { start_ = group_.text.size(); }
  std::size_t row_size() const { return group_.text.size() - start_; }
  void end_row(std::uint64_t line, bool ends_open = false);
  /// Passes on the finished rows.
  void flush();

 private:
  Syntax syntax_;
  RowGroupSink sink_;
  RowGroup group_;
  std::size_t start_ = 0;
  bool ends_open_ = false;
};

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
  /// Says that wider columns would take the row.
  BadRow& can_evolve(bool can = true) {
    can_evolve_ = can;
    return *this;
  }
  /// Whether this row can be skipped, which requires knowing where the next one begins.
  bool can_pass(const RowGroup& group) const {
    return group.syntax != Syntax::kJsonValues || reason_ != kInvalidJson;
  }
  /// "day2.jsonl:4812:17: expected ':'"
  std::string describe(std::string_view input, const RowGroup& group, const Row& row) const;
  /// Throws InvalidValue, with the position and what to do, unless `reject` sets this row aside.
  /// `other_way` follows the advice to set it aside.
  void throw_if_fatal(bool reject, std::string_view input, const RowGroup& group, const Row& row,
                      std::string_view other_way = {}) const;
  /// A line for a rejects file.
  std::string to_json(std::string_view input, const RowGroup& group, const Row& row) const;

 private:
  std::string reason_;
  std::size_t offset_;
  bool can_evolve_ = false;
};

}  // namespace mdsio::records
