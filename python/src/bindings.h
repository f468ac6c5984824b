// The parts of the extension module, one source file each.
#pragma once

#include <nanobind/nanobind.h>

namespace mdsio::python {

namespace nb = nanobind;

/// Takes the new reference that a call of Python's C API returned, or throws that call's error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Sets up exceptions, warnings, Ctrl-C and the GIL. Call it first.
void bind_host(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_batch(nb::module_& module);
void bind_arrow(nb::module_& module);
void bind_distributed(nb::module_& module);
void bind_shard_list(nb::module_& module);
void bind_ingest(nb::module_& module);
void bind_dataset(nb::module_& module);
void bind_upkeep(nb::module_& module);
void bind_selections(nb::module_& module);
void bind_columns(nb::module_& module);
void bind_format(nb::module_& module);

}  // namespace mdsio::python
