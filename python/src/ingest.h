#pragma once

#include <mdsio/ingest.h>

#include "python/src/bindings.h"

namespace mdsio::python {

/// From the dict of mdsio.records.reading_settings().
InputOptions input_options(const nb::dict& reading);

}  // namespace mdsio::python
