// Encodes one row of text as one sample. Not thread-safe.
#pragma once

#include "format/encode.h"
#include "ingest/column_rules.h"
#include "ingest/row_parser.h"

namespace mdsio::records {

class RowEncoder {
 public:
  explicit RowEncoder(ColumnRules rules);

  /// See RowParser::parse() for the arguments, and SampleEncoder::encode() for the result. Throws
  /// BadRow.
  std::span<const Bytes> encode(Bytes row, Syntax syntax, Bytes more = {});
  /// The same, up to the values, which are valid until the next row.
  std::span<const Value> convert_row(Bytes row, Syntax syntax, Bytes more = {});
  /// Whether any row has had a key for the column.
  bool has_seen(std::size_t column) const { return fields_[column].has_been_seen; }

 private:
  static constexpr std::size_t kAbsent = SIZE_MAX;

  // Where a column's value is in the current row, and memory for converting it.
  struct Field {
    std::size_t member = kAbsent;
    bool is_text = false;  // A json column that takes any cell as text.
    std::string quoted;
    bool is_inferred = false, has_been_seen = false;
    std::string bytes;
    Shape shape;
  };

  BadRow explain(const InvalidValue& error) const;
  void match_keys(std::span<const Member> members);
  Value convert(const Column& column, const Member& member, Field& field);
  Value convert_cell(const Column& column, const Member& member, Field& field);
  Value convert_array(const Column& column, const Numbers& numbers, Field& field);
  [[noreturn]] void refuse(const Column& column, const Member& member, const Field& field,
                           std::string_view why = {});

  const ColumnRules rules_;
  const Schema& schema_ = rules_.schema;
  std::map<std::string, std::size_t, std::less<>> column_positions_;
  RowParser parser_;
  SampleEncoder encoder_;
  std::uint64_t key_order_ = 0;
  std::span<const Member> members_;
  std::vector<Field> fields_;
  std::vector<Value> values_;
};

}  // namespace mdsio::records
