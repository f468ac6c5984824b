// Converts numbers between Values and stored bytes.
#pragma once

#include <mdsio/value.h>

namespace mdsio {

/// Stores a numeric `value` as `type` at `out`. False if it is not a number or would change,
/// other than by rounding a float to a narrower float.
bool store_number(DType type, const Value& value, char* out);
/// The number stored as `type` at `bytes`.
Value load_number(DType type, const char* bytes);

}  // namespace mdsio
