// One row of text to one sample. Not thread-safe.
#pragma once

#include "format/encode.h"
#include "ingest/row_parser.h"

namespace mdsio::records {

/// For a key that is not a column.
[[noreturn]] void refuse_key(Bytes key, const Schema& schema);

class RowEncoder {
 public:
  /// With `drop_unknown`, keys that are not columns are left out instead of refused.
  RowEncoder(const Schema& schema, bool drop_unknown);

  /// See RowParser::parse() for `row`, and SampleEncoder::encode() for the result. Throws BadRow.
  std::span<const Bytes> encode(Bytes row, Syntax syntax);

 private:
  static constexpr std::size_t kAbsent = SIZE_MAX;

  struct Slot {
    std::size_t member = kAbsent;
    std::string bytes;
    Shape shape;
  };

  void match_keys(std::span<const Member> members);
  Value convert(const Column& column, const Member& member, Slot& slot);
  Value convert_array(const Column& column, const Numbers& numbers, Slot& slot);
  [[noreturn]] void refuse(const Column& column, const Member& member, const Slot& slot,
                           std::string_view why = {});

  Schema schema_;
  bool drop_unknown_;
  std::map<std::string, std::size_t, std::less<>> numbers_;  // Of the columns.
  RowParser parser_;
  SampleEncoder encoder_;
  std::uint64_t key_order_ = 0;
  std::vector<Slot> slots_;
  std::vector<Value> values_;
};

}  // namespace mdsio::records
