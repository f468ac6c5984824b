// Which column an Arrow field becomes, and which columns can take it.
#pragma once

#include <set>

#include "writer/arrow/type.h"

namespace mdsio {

/// The encoding that keeps all of a field's values; see docs/arrow.md. With `has_nulls` it is json,
/// unless JSON cannot hold the other values. Throws InvalidArgument that names the column.
std::string arrow_encoding(const ArrowType& field, bool has_nulls = false);

/// The columns for records of the type `record`. `with_nulls` names the fields that hold nulls.
/// Throws InvalidArgument that names the column.
Columns arrow_columns(const ArrowType& record, const std::set<std::string>& with_nulls = {});

/// Throws InvalidArgument, naming the column, if `column` can hold no value of `field` but null.
void check_storable(const ArrowType& field, const Column& column);

/// The field of `record` for each column of `schema`. Throws InvalidArgument if one is missing,
/// is there twice, or fails check_storable().
std::vector<std::size_t> match_fields(const ArrowType& record, const Schema& schema);

}  // namespace mdsio
