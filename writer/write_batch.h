// What a caller of Writer::write_batch() needs to pass on the fields of Arrow records itself.
#pragma once

#include <mdsio/writer.h>

#include "writer/arrow/type.h"

namespace mdsio {

/// The field of `record` for each of the writer's columns. Other fields get the writer's warning.
/// Throws InvalidArgument that names the dataset and the column.
std::vector<std::size_t> match_batch(Writer& writer, const ArrowType& record);

}  // namespace mdsio
