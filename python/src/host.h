// Between the library and the interpreter. Long calls should release the GIL; the library's waits
// then look for Ctrl-C by themselves.
#pragma once

#include <functional>
#include <memory>

#include <mdsio/store.h>

#include "python/src/bindings.h"

namespace mdsio::python {

/// A Python object that any thread may hold and drop without the GIL.
std::shared_ptr<nb::object> share(nb::object object);

/// Runs `work` with the GIL, from any thread. A Python exception becomes an Error that starts
/// with `what`.
void call_python(std::string_view what, const std::function<void()>& work);

/// A path or URL, given as str, in the bytes that the file system would get.
std::string to_location(nb::handle text);

/// From None, or from a dict that mdsio._arguments.storage() has made.
StorageOptions storage_options(nb::handle options);

}  // namespace mdsio::python
