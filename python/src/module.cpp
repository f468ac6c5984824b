#define MDSIO_DEFINE_NUMPY_API
#include <nanobind/stl/string_view.h>

#include "base/executor.h"
#include "base/text.h"
#include "python/src/bindings.h"
#include "python/src/numpy.h"

NB_MODULE(_core, module) {
  using namespace mdsio::python;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  module.attr("__version__") = MDSIO_VERSION;
  module.def("parse_size", mdsio::parse_size);
  module.def("parse_count", mdsio::parse_count);
  module.def("default_threads", mdsio::default_threads);
  bind_host(module);
  bind_writer(module);
  bind_batch(module);
  bind_arrow(module);
  bind_distributed(module);
  bind_shard_list(module);
  bind_ingest(module);
  bind_selections(module);
  bind_columns(module);
  bind_dataset(module);
  bind_upkeep(module);
  bind_format(module);
}
