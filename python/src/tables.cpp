#include "python/src/tables.h"

#include <nanobind/stl/string.h>

#include <cstdint>

#include "python/src/host.h"

namespace mdsio::python {

void read_table(const std::string& path, ArrowArrayStream& stream) {
  call_python("pyarrow", [&] {
    const nb::object error =
        nb::module_::import_("mdsio._tables")
            .attr("read_table")(nb::bytes(path.c_str()), reinterpret_cast<std::uintptr_t>(&stream));
    if (!error.is_none()) throw Error(nb::cast<std::string>(error));
  });
}

void write_parquet(ArrowArrayStream& rows, int fd, const std::string& compression) {
  call_python("pyarrow", [&] {
    const nb::object error =
        nb::module_::import_("mdsio._tables")
            .attr("write_parquet")(reinterpret_cast<std::uintptr_t>(&rows), fd, compression);
    if (!error.is_none()) throw Error(nb::cast<std::string>(error));
  });
}

}  // namespace mdsio::python
