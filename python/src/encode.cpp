#include "python/src/encode.h"

#include <nanobind/stl/string.h>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/encode.h"
#include "format/number.h"
#include "python/src/numpy.h"
#include "python/src/registry.h"
#include "python/src/shutdown.h"
#include "writer/dataset_writer.h"

namespace mdsio::python {
namespace {

using Kind = Encoding::Kind;

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// Whether the value is at fault, rather than the process.
bool is_refusal(const nb::python_error& error) {
  return error.matches(PyExc_Exception) && !error.matches(PyExc_MemoryError) &&
         !error.matches(PyExc_ImportError);
}

}  // namespace

ValueConverter::ValueConverter(const Column& column)
    : ValueConverter(column, registered_coder(column.encoding)) {}

Value ValueConverter::convert(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyBytes_Check(raw)) return from_bytes(object);
  if (coder_) return in_python(object);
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
      if (column_.encoding.dtype && is_list(object)) return from_list(object);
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

// The first item of each level gives the shape, which add_numbers() checks for the others.
Value ValueConverter::from_list(nb::handle list) {
  constexpr std::size_t kMaxDimensions = 63;
  shape_.clear();
  for (PyObject* level = list.ptr(); is_list(level) && shape_.size() < kMaxDimensions;
       level = PySequence_Fast_GET_ITEM(level, 0)) {
    if (shape_.emplace_back(PySequence_Fast_GET_SIZE(level)) == 0) break;
  }
  numbers_.clear();
  add_numbers(list, 0);
  return ArrayView{*column_.encoding.dtype, numbers_, shape_};
}

void ValueConverter::add_numbers(nb::handle list, std::size_t depth) {
  // A copy, because converting an item may run code that changes the list.
  const nb::object items = is_list(list) ? checked(PySequence_Tuple(list.ptr())) : nb::object();
  if (!items || nb::len(items) != shape_[depth]) {
    refuse_value(column_, "a list whose rows differ in length");
  }
  const std::span<PyObject*> all(PySequence_Fast_ITEMS(items.ptr()), shape_[depth]);
  if (depth + 1 < shape_.size()) {
    for (PyObject* row : all) add_numbers(row, depth + 1);
    return;
  }
  const DType type = *column_.encoding.dtype;
  std::size_t at = numbers_.size();
  numbers_.resize(at + all.size() * size_of(type));
  for (PyObject* item : all) {
    if (!store_number(type, from_item(item), &numbers_[at])) {
      refuse_value(column_, "a list that holds " + nb::cast<std::string>(encodings_function(
                                                       "describe")(nb::handle(item))));
    }
    at += size_of(type);
  }
}

// Null for what is not a number.
Value ValueConverter::from_item(nb::handle item) {
  if (PyLong_Check(item.ptr())) return from_integer(item);
  if (PyFloat_Check(item.ptr())) return PyFloat_AS_DOUBLE(item.ptr());
  try {
    return from_item(encodings_function("number")(item));
  } catch (const nb::python_error& error) {
    if (!is_refusal(error)) throw;
    return {};
  }
}

// mdsio._encodings.encode() returns bytes, a plain number or an array.
Value ValueConverter::in_python(nb::handle object) {
  nb::object plain;
  try {
    plain = python::in_python([&] {
      return coder_ ? encodings_function("encode_with")(coder_, object)
                    : encodings_function("encode")(column_.encoding.to_string(), object);
    });
  } catch (const nb::python_error& error) {
    if (!is_refusal(error)) throw;
    refuse_value(column_,
                 nb::cast<std::string>(encodings_function("describe")(object, error.value())));
  }
  return convert(plain);
}

void ValueConverter::refuse(nb::handle object) const {
  refuse_value(column_, nb::cast<std::string>(encodings_function("describe")(object)));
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
