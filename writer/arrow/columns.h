// Which column an Arrow field becomes, and which columns can take it.
#pragma once

#include "writer/arrow/type.h"

namespace mdsio {

/// The encoding that keeps all of a field's values; see docs/arrow.md. Binary values within lists
/// and structs need `allows_base64`. Throws InvalidArgument that names the column.
std::string arrow_encoding(const ArrowType& field, bool allows_base64 = false);

/// The columns for records of the type `record`. Throws as arrow_encoding() does, or for a
/// repeated name.
Columns arrow_columns(const ArrowType& record);

/// Throws InvalidArgument, naming the column, if `column` can hold no value of `field` but null.
void check_storable(const ArrowType& field, const Column& column);

/// The field of `record` for each column of `schema`. Throws InvalidArgument if one is missing,
/// is there twice, or fails check_storable().
std::vector<std::size_t> match_fields(const ArrowType& record, const Schema& schema);

}  // namespace mdsio
