// Infers column types that hold every value of the given rows exactly. Not thread-safe.
#pragma once

#include <map>
#include <optional>

#include "ingest/row_parser.h"

namespace mdsio::records {

inline constexpr std::size_t kMaxColumns = 10'000;

/// What kinds of numbers have been seen.
class NumberRange {
 public:
  void add(const Value& number);
  void add(NumberRange other) { seen_ |= other.seen_; }
  bool has_floats() const { return (seen_ & kFloat) != 0; }
  /// The 64-bit type that holds them all exactly, if there is one.
  std::optional<DType> dtype() const;

 private:
  enum : std::uint8_t { kFloat = 1, kNegative = 2, kPastFloat64 = 4, kPastInt64 = 8 };
  unsigned seen_ = 0;
};

class SchemaInference {
 public:
  /// Counts only the keys of `wanted`, unless that is empty.
  explicit SchemaInference(Columns wanted) : wanted_(std::move(wanted)) {}

  /// Throws BadRow without counting the row, or InvalidArgument for too many keys. May miss an
  /// error inside a long string.
  void add_row(Bytes row, Syntax syntax);
  void add(const SchemaInference& other);

  std::uint64_t rows() const { return rows_; }
  Columns columns() const;
  /// A warning for each column that is json only because its values have mixed types.
  std::vector<std::string> surprises() const;

 private:
  struct KeyStats {
    std::uint64_t rows = 0;
    unsigned kinds = 0;  // A bit for each Member::Kind.
    NumberRange numbers;
    bool has_other_lists = false;  // Lists that are not arrays of numbers.
    bool has_items = false;
  };

  std::span<const Member> parse(Bytes row, Syntax syntax);
  KeyStats* find(Bytes key);
  std::string encoding_of(const KeyStats& stats) const;

  Columns wanted_;
  RowParser parser_;
  Buffer shortened_;
  std::map<std::string, KeyStats, std::less<>> keys_;
  std::uint64_t rows_ = 0;
  std::uint64_t key_order_ = 0;
  std::vector<KeyStats*> in_order_;
};

}  // namespace mdsio::records
