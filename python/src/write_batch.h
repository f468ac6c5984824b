// Batches from Python to a writer. These need the GIL, and release it where they can.
#pragma once

#include "python/src/bindings.h"
#include "writer/dataset_writer.h"

namespace mdsio::python {

/// `columns` maps each name to a NumPy array, a tuple of values, or a list of Arrow capsules:
/// either [stream] or [schema, array].
void write_columns(DatasetWriter& writer, const nb::dict& columns);

/// From the capsule of an Arrow stream of record batches. With `whole`, all are read and checked
/// before any row is written.
void write_arrow(DatasetWriter& writer, nb::handle stream, bool whole);

}  // namespace mdsio::python
