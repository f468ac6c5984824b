// Converts a stored value to the wider encoding that its column has in an evolved dataset.
#pragma once

#include <string>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

namespace mdsio {

/// `value`, which is stored as `from`, in the encoding `to`, which widen() has given. The result is
/// `value` itself or lies in `scratch`. Throws InvalidArgument for a number that would change, and
/// CorruptData; the caller adds the sample and the column.
Bytes convert_value(const Encoding& from, const Encoding& to, Bytes value, std::string& scratch);

}  // namespace mdsio
