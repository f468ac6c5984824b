#include "python/src/registry.h"

namespace mdsio::python {
namespace {

nb::object from_registry(const char* name) {
  return nb::module_::import_("mdsio._registry").attr(name);
}

}  // namespace

nb::object registered_coder(const Encoding& encoding) {
  // Not initialised in their declarations: an import may let another thread in.
  static PyObject* find_coder = nullptr;
  static PyObject* registered = nullptr;
  if (registered == nullptr) {
    find_coder = from_registry("find_coder").release().ptr();
    registered = from_registry("registered").release().ptr();
  }
  if (PyDict_GET_SIZE(registered) == 0) return {};
  const std::string& name = encoding.name;
  const nb::str family(name.data(), std::min(name.find(':'), name.size()));
  if (PyDict_Contains(registered, family.ptr()) != 1) return {};
  nb::object coder = nb::handle(find_coder)(nb::str(name.data(), name.size()));
  return coder.is_none() ? nb::object() : coder;
}

}  // namespace mdsio::python
