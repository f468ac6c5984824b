// A dataset's report for Python.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <mdsio/index.h>

#include "python/src/bindings.h"

namespace mdsio::python {

/// With the keys that the commands print for --json.
inline nb::dict to_dict(const Report& report) {
  nb::list files;
  for (const RejectsFile& rejects : report.rejects) files.append(rejects.file);
  nb::dict result;
  result["accepted"] = report.accepted;
  result["rejected"] = report.rejected;
  result["rejects"] = files;
  result["counters"] = report.counters;
  return result;
}

}  // namespace mdsio::python
