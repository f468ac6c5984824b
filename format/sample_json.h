// Writes a sample as one line of JSON.
#pragma once

#include <span>
#include <string>

#include <mdsio/buffer.h>
#include <mdsio/sample.h>

#include "format/column_selection.h"

namespace mdsio {

/// Whether `array` has no values but over a million rows. A few bytes can describe 2^60 empty rows,
/// far too many to write as nested lists.
bool has_too_many_empty_rows(const Array& array);

/// Appends one stored value, as append_sample_json() writes it. Throws CorruptData.
void append_value_json(std::string& out, const Encoding& encoding, Bytes bytes);

/// Appends an object and a newline. Arrays become nested lists, and bytes, images and pickles
/// become Base64 text. `columns` picks and orders the columns; empty means all. A column that the
/// sample lacks is null.
/// Throws CorruptData that names the column; `out` is then unchanged.
void append_sample_json(std::string& out, const Schema& schema, Bytes sample,
                        std::span<const SelectedColumn> columns = {});

}  // namespace mdsio
