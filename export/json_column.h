// The values of a `json` column as a typed Arrow column. The text must be valid JSON.
#pragma once

#include "export/arrow_output.h"

namespace mdsio {

/// Widens `type`, which starts as null, so that it also holds `json` unchanged. Where no plain type
/// holds all the values, it becomes JSON text. Returns whether it changed.
bool widen_for_json(OutColumn& type, Bytes json);

/// Adds a value for which the column's type was widened.
void add_json(OutColumn& column, Bytes json);

}  // namespace mdsio
