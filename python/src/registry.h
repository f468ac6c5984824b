// The encodings that the user has registered in mdsio._registry. Needs the GIL.
#pragma once

#include <mdsio/schema.h>

#include "python/src/bindings.h"

namespace mdsio::python {

/// An instance of the user's class for `encoding`. Null if there is none, which takes no Python
/// call to find out.
nb::object registered_coder(const Encoding& encoding);

}  // namespace mdsio::python
