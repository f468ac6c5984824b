#include "python/src/encode.h"

#include <nanobind/stl/string.h>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/encode.h"
#include "python/src/numpy.h"
#include "writer/dataset_writer.h"

namespace mdsio::python {
namespace {

using Kind = Encoding::Kind;

nb::object helper(const char* name) { return nb::module_::import_("mdsio._encodings").attr(name); }

}  // namespace

Value ValueConverter::convert(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyBytes_Check(raw)) return from_bytes(object);
  switch (column_.encoding.kind) {
    case Kind::kStr:
      if (PyUnicode_Check(raw)) return from_text(object);
      refuse(object);
    case Kind::kInt:
    case Kind::kScalar:
      if (PyLong_Check(raw)) return from_integer(object);
      if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
      if (PyArray_IsScalar(raw, Float)) return PyArrayScalar_VAL(raw, Float);
      if (PyArray_IsScalar(raw, Integer)) return from_integer(checked(PyNumber_Index(raw)));
      break;
    case Kind::kArray:
      if (PyArray_CheckExact(raw)) return from_array(object);
      break;
    default:
      break;
  }
  return in_python(object);
}

Value ValueConverter::from_bytes(nb::handle bytes) {
  held_ = nb::borrow(bytes);
  return Encoded{
      {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))}};
}

Value ValueConverter::from_text(nb::handle text) {
  if (PyUnicode_IS_ASCII(text.ptr())) {
    held_ = nb::borrow(text);
    return Bytes(static_cast<const char*>(PyUnicode_DATA(text.ptr())),
                 PyUnicode_GET_LENGTH(text.ptr()));
  }
  // PyUnicode_AsUTF8 would leave a second copy in each of the caller's strings.
  const nb::object bytes = nb::steal(PyUnicode_AsUTF8String(text.ptr()));
  if (!bytes) {
    if (PyErr_ExceptionMatches(PyExc_UnicodeEncodeError) == 0) throw nb::python_error();
    PyErr_Clear();
    refuse_value(column_, "text with a lone surrogate, which UTF-8 cannot hold");
  }
  return from_bytes(bytes);
}

Value ValueConverter::from_integer(nb::handle integer) {
  int overflow = 0;
  const long long number = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return number;
  const unsigned long long large = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  const double near = PyLong_AsDouble(integer.ptr());
  if (PyErr_Occurred() == nullptr && is_float(*column_.encoding.dtype) &&
      integer.equal(nb::float_(near)) &&
      (column_.encoding.dtype == DType::kFloat64 || static_cast<float>(near) == near)) {
    return near;
  }
  PyErr_Clear();
  refuse(integer);
}

Value ValueConverter::from_array(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const auto type = dtype_of(array);
  if (!type || PyArray_NDIM(array) == 0) refuse(object);
  if (PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISNOTSWAPPED(array)) {
    held_ = nb::borrow(object);
  } else {
    held_ = checked(
        PyArray_FromArray(array, PyArray_DescrFromType(numpy_type(*type)), NPY_ARRAY_C_CONTIGUOUS));
    array = reinterpret_cast<PyArrayObject*>(held_.ptr());
  }
  shape_.assign(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  std::size_t size = size_of(*type);
  for (const std::uint64_t length : shape_) size *= length;
  return ArrayView{*type, {PyArray_BYTES(array), size}, shape_};
}

// mdsio._encodings.encode() returns bytes, a plain number or an array.
Value ValueConverter::in_python(nb::handle object) {
  nb::object plain;
  try {
    plain = helper("encode")(column_.encoding.name, object);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError) ||
        error.matches(PyExc_ImportError)) {
      throw;
    }
    refuse_value(column_, nb::cast<std::string>(helper("describe")(object, error.value())));
  }
  return convert(plain);
}

void ValueConverter::refuse(nb::handle object) const {
  refuse_value(column_, nb::cast<std::string>(helper("describe")(object)));
}

RowConverter::RowConverter(const Schema& schema) : schema_(schema), values_(schema.size()) {
  for (const Column& column : schema) {
    PyObject* key = nb::cast(column.name).release().ptr();
    PyUnicode_InternInPlace(&key);
    keys_.push_back(nb::steal(key));
    converters_.emplace_back(column);
  }
}

nb::object RowConverter::look_up(nb::handle sample, std::size_t column) const {
  PyObject* key = keys_[column].ptr();
  nb::object value = PyDict_CheckExact(sample.ptr())
                         ? nb::borrow(PyDict_GetItemWithError(sample.ptr(), key))
                         : nb::steal(PyObject_GetItem(sample.ptr(), key));
  if (value) return value;
  const std::string& name = schema_[column].name;
  if (PyErr_Occurred() != nullptr) {
    const nb::python_error error;
    if (error.matches(PyExc_TypeError)) {
      throw InvalidValue(cat("a sample must be a dict, not ", Py_TYPE(sample.ptr())->tp_name),
                         name);
    }
    if (!error.matches(PyExc_KeyError)) throw nb::python_error(error);
  }
  throw InvalidValue(cat("column ", quote(name), " is missing"), name);
}

std::span<const Value> RowConverter::convert(nb::handle sample) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    values_[i] = converters_[i].convert(look_up(sample, i));
  }
  if (!warned_ && (!PyDict_Check(sample.ptr()) ||
                   static_cast<std::size_t>(PyDict_GET_SIZE(sample.ptr())) != values_.size())) {
    warn_of_extra_key(sample);
  }
  return values_;
}

void RowConverter::warn_of_extra_key(nb::handle sample) {
  if (!nb::hasattr(sample, "keys")) return;
  for (const nb::handle key : sample.attr("keys")()) {
    std::string name;
    if (nb::try_cast(key, name) && schema_.find(name)) continue;
    warned_ = true;
    return warn_of_dropped_key(name.empty() ? nb::repr(key).c_str() : name);
  }
}

}  // namespace mdsio::python
