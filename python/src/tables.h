// Parquet and Arrow files, through pyarrow. Any thread may call these, with or without the GIL.
#pragma once

#include <string>

struct ArrowArrayStream;

namespace mdsio::python {

/// Fills `stream` with the rows of the local file at `path`. Throws Error.
void read_table(const std::string& path, ArrowArrayStream& stream);

/// A ParquetWriter.
void write_parquet(ArrowArrayStream& rows, int fd, const std::string& compression);

}  // namespace mdsio::python
