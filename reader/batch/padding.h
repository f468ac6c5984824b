// Makes a rectangular array of a ragged column.
#pragma once

#include <optional>

#include <mdsio/batch.h>

namespace mdsio {

/// The number of samples, then for each axis the length in the largest sample. `length` replaces
/// the first of those. Throws InvalidArgument if a sample is longer, or if dimensions differ.
Shape padded_shape(const BatchColumn& column, std::optional<std::int64_t> length);

/// Copies each sample to the start of its row in `out`, an array of padded_shape() that the caller
/// has filled with the padding value.
void copy_into_padded(const BatchColumn& column, const Shape& shape, char* out);

}  // namespace mdsio
