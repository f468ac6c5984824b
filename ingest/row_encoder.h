// Encodes one row of text as one sample. Not thread-safe.
#pragma once

#include "format/encode.h"
#include "ingest/row_parser.h"

namespace mdsio::records {

/// Throws BadRow for a key that is not a column.
[[noreturn]] void refuse_key(Bytes key, const Schema& schema);

class RowEncoder {
 public:
  /// With `drop_unknown`, keys that are not columns are left out instead of refused.
  RowEncoder(const Schema& schema, bool drop_unknown);

  /// See RowParser::parse() for `row`, and SampleEncoder::encode() for the result. Throws BadRow.
  std::span<const Bytes> encode(Bytes row, Syntax syntax);

 private:
  static constexpr std::size_t kAbsent = SIZE_MAX;

  // Where a column's value is in the current row, and memory for converting it.
  struct Field {
    std::size_t member = kAbsent;
    std::string bytes;
    Shape shape;
  };

  void match_keys(std::span<const Member> members);
  Value convert(const Column& column, const Member& member, Field& field);
  Value convert_array(const Column& column, const Numbers& numbers, Field& field);
  [[noreturn]] void refuse(const Column& column, const Member& member, const Field& field,
                           std::string_view why = {});

  Schema schema_;
  bool drop_unknown_;
  std::map<std::string, std::size_t, std::less<>> column_positions_;
  RowParser parser_;
  SampleEncoder encoder_;
  std::uint64_t key_order_ = 0;
  std::vector<Field> fields_;
  std::vector<Value> values_;
};

}  // namespace mdsio::records
