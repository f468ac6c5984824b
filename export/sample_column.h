// Converts an MDS column to an Arrow column. The values must have passed check_encoded().
#pragma once

#include "export/arrow_output.h"

namespace mdsio {

/// The type that the encoding implies, or the null type if it must be inferred from the values.
OutColumn arrow_type(const Encoding& encoding, bool json_as_text);

/// Widens `type` so that it also holds `value`, and returns whether it changed.
/// Throws InvalidArgument if no type can.
bool widen_for_value(OutColumn& type, const Encoding& encoding, Bytes value);

/// Adds a value for which the column's type was widened.
void add_value(OutColumn& column, const Encoding& encoding, Bytes value);

}  // namespace mdsio
