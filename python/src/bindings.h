// The parts of the extension module, one source file each.
#pragma once

#include <nanobind/nanobind.h>

namespace mdsio::python {

namespace nb = nanobind;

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

}  // namespace mdsio::python
