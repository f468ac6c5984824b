// The form of a row that is not JSON or a table's: named fields, end to end. Each is
//   u8 type | u32 size of the name | u32 size of the value | name | value
// These bytes are the row's identity, so docs/format.md gives them too.
#pragma once

#include <cstdint>
#include <string>

#include <mdsio/buffer.h>

namespace mdsio::records {

struct RowField {
  enum class Type : std::uint8_t {
    kCell,  ///< Text that may spell a number or a boolean, as in CSV and in a folder's name.
    kText,
    kJson,
    kBytes,
    kJpeg,  ///< Or any other image file but PNG.
    kPng,
    kBroken,  ///< The row cannot be read. The name says why, and the value is what there is of it.
  };

  Type type = Type::kCell;
  Bytes name, value;
};

void append_field(Buffer& row, const RowField& field);
/// Appends a field with room for `size` bytes, and returns that room.
char* append_empty_field(Buffer& row, RowField::Type type, Bytes name, std::size_t size);
/// Takes the first field off `row`, which must not be empty.
RowField take_field(Bytes& row);

/// A JSON object, for a person to read. Bytes that are not UTF-8 are escaped; files are left out.
std::string fields_to_json(Bytes row);
/// What follows an input's name in a message: ":12", or the key of an archive's sample.
std::string place_of(Bytes row, std::uint64_t line);

inline constexpr Bytes kSampleKey = "__key__";

}  // namespace mdsio::records
