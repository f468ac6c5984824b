// Parses one row into its keys and values. simdjson reads strict JSON; a row that it rejects is
// parsed again in Python's dialect, which has NaN, Infinity and integers of any length. Not
// thread-safe.
#pragma once

#include <memory>
#include <span>

#include <mdsio/value.h>

#include "ingest/fields.h"
#include "ingest/row_group.h"

namespace mdsio::records {

struct Member {
  enum class Kind : std::uint8_t {
    kNull,
    kBool,
    kNumber,
    kLongInteger,  ///< Beyond 64 bits.
    kLongFloat,    ///< Beyond float64.
    kText,
    kBrokenText,  ///< With half of a surrogate pair, which UTF-8 cannot hold.
    kList,
    kObject,
    kFile,  ///< The bytes of a file, or of a member of an archive.
  };

  Bytes key;
  Kind kind = Kind::kNull;
  Value value;  ///< For kNumber and kText. An integer is unsigned only if it exceeds int64.
  /// For a member that is not from a row of JSON: the field. A cell has the kind that it spells
  /// without loss, so "007" is text; an empty one is null.
  const RowField* field = nullptr;

  bool is_cell() const { return field != nullptr && field->type == RowField::Type::kCell; }
};

/// A list of numbers, or of such lists that all have one shape.
struct Numbers {
  std::vector<Value> values;
  Shape shape;
};

class RowParser {
 public:
  RowParser();
  ~RowParser();

  /// Plain text has one member, "text". Buffer::kPadding readable bytes must follow `row`, as they
  /// do in a RowGroup. Whatever this class returns is valid until the next row. Throws BadRow.
  /// The fields in `more` are added, except those whose keys the row has.
  std::span<const Member> parse(Bytes row, Syntax syntax, Bytes more = {});
  /// A counter that changes whenever a row's keys, or their order, differ from the previous row's.
  std::uint64_t key_order() const;

  /// Member `i` as JSON, spaced as by Python but with its numbers and escapes as they were written.
  Bytes json(std::size_t i);
  /// Member `i` if it is a rectangular list of numbers, else null. Valid until the next call.
  const Numbers* numbers(std::size_t i);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mdsio::records
