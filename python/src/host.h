// Connects the library to the interpreter. Long calls should release the GIL; the library's waits
// then check for Ctrl-C themselves.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <mdsio/store.h>

#include "base/wait.h"
#include "python/src/bindings.h"
#include "python/src/shutdown.h"

namespace mdsio::python {

/// Runs `work` with the GIL released, and returns its result.
template <class Work>
auto without_gil(Work work) {
  std::optional<decltype(work())> result;
  blocking([&] { result.emplace(work()); });
  return std::move(*result);
}

/// A Python object that any thread may hold and drop without the GIL.
std::shared_ptr<nb::object> share(nb::object object);

/// Runs `work` with the GIL, from any thread. A Python exception becomes an Error that starts
/// with `what`.
void call_python(std::string_view what, const std::function<void()>& work);

/// Encodes a path or URL as os.fsencode() does.
std::string to_location(nb::handle text);
std::vector<std::string> to_locations(const nb::list& texts);

/// Converts None, or a dict from mdsio._arguments.storage().
StorageOptions storage_options(nb::handle options);

}  // namespace mdsio::python
