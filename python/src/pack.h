// Reads the settings of packing and of schedules. Needs the GIL.
#pragma once

#include <mdsio/dataset_options.h>

#include "python/src/host.h"

namespace mdsio::python {

/// From the dict of mdsio.Pack._settings().
Pack to_pack(const nb::dict& settings);
/// From a list of pairs of a position and a dict of weights.
std::vector<Stage> to_schedule(nb::handle stages);

}  // namespace mdsio::python
