// Infers column types that hold every value of the given rows exactly. Not thread-safe.
#pragma once

#include <map>
#include <optional>

#include "ingest/column_rules.h"
#include "ingest/row_parser.h"

namespace mdsio::records {

inline constexpr std::size_t kMaxColumns = 10'000;

std::string base64_warning(std::string_view column);

/// What kinds of numbers have been seen.
class NumberRange {
 public:
  void add(const Value& number);
  void add(NumberRange other) { seen_ |= other.seen_; }
  bool has_floats() const { return (seen_ & kFloat) != 0; }
  bool fits_float64() const { return (seen_ & kPastFloat64) == 0; }
  /// The 64-bit type that holds them all exactly, if there is one.
  std::optional<DType> dtype() const;

 private:
  enum : std::uint8_t { kFloat = 1, kNegative = 2, kPastFloat64 = 4, kPastInt64 = 8 };
  unsigned seen_ = 0;
};

class SchemaInference {
 public:
  /// Counts only the keys of `wanted`, unless that is empty.
  /// `base` has the dataset's columns so far, and must outlive this.
  SchemaInference(Columns wanted, const ColumnRules& base)
      : wanted_(std::move(wanted)), base_(base) {}

  /// Throws BadRow without counting the row, or InvalidArgument for too many keys. May miss an
  /// error inside a long string.
  void add_row(Bytes row, Syntax syntax);
  void add(const SchemaInference& other);

  std::uint64_t rows() const { return rows_; }
  /// For each key that a row has. A column of `base` grows only for a null or a wider number.
  Columns columns() const;
  /// Adds the new keys whose values are all text or null.
  void find_text_keys(ColumnRules::Names& keys) const;
  /// A warning for each column that is json or text only because its values have mixed types.
  std::vector<std::string> surprises() const;

 private:
  struct KeyStats {
    std::uint64_t rows = 0;
    unsigned kinds = 0;  // A bit for each Member::Kind.
    NumberRange numbers;
    bool has_other_lists = false;  // Lists that are not arrays of numbers.
    bool has_items = false;
    bool has_cells = false, has_others = false;
    unsigned file_types = 0;  // A bit for each RowField::Type.
    const Column* base = nullptr;
    bool is_inferred = false;  // Of that column.
    bool outgrows_base = false;
    std::uint64_t numeric_cells = 0;  // Numbers, and text such as "1,5".
    std::string text_cell;            // The start of one cell that is no number.

    void add_cell(const Member& cell);
    void add(const Value& number);
  };

  std::span<const Member> parse(Bytes row, Syntax syntax);
  KeyStats* find(Bytes key);
  unsigned kinds_of(const KeyStats& stats) const;
  std::string encoding_of(const KeyStats& stats) const;
  std::string grown_encoding_of(const KeyStats& stats) const;

  Columns wanted_;
  const ColumnRules& base_;
  RowParser parser_;
  Buffer shortened_;
  std::map<std::string, KeyStats, std::less<>> keys_;
  std::uint64_t rows_ = 0;
  std::uint64_t key_order_ = 0;
  std::vector<KeyStats*> in_order_;
};

}  // namespace mdsio::records
