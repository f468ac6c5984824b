// Splits a sample into its columns and decodes them. Damage throws CorruptData that says what is
// wrong; the caller adds the location.
#pragma once

#include <span>
#include <vector>

#include <mdsio/sample.h>

namespace mdsio {

/// Sets `columns`, which has one element for each column, to the parts of `sample`.
void split_sample(const Schema& schema, Bytes sample, std::span<Bytes> columns);

/// The size in bytes of an array's values. Nothing if that, or the product of the nonzero
/// dimensions, exceeds 63 bits.
std::optional<std::uint64_t> array_bytes(DType type, std::span<const std::uint64_t> shape);
/// Decodes an array column into `array`, reusing the memory of its shape.
void decode_array(const Encoding& encoding, Bytes bytes, Array& array);
/// The items of a `list[…]` or `jpeg_array` column.
std::vector<Bytes> decode_list(const Encoding& encoding, Bytes bytes);

/// Checks that `bytes` is a value of `encoding`, without decoding image files and pickles.
void check_encoded(const Encoding& encoding, Bytes bytes);
/// Checks every column of a sample.
void check_sample(const Schema& schema, Bytes sample);

}  // namespace mdsio
