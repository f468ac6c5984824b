#include "python/src/decode.h"

#include <nanobind/stl/string.h>

#include <array>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"
#include "format/decode.h"
#include "python/src/numpy.h"
#include "python/src/registry.h"
#include "python/src/shutdown.h"

namespace mdsio::python {
namespace {

using Kind = Encoding::Kind;

PyObject* make_bytes(Bytes bytes) {
  return PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size()));
}

// Python's decoder takes ASCII a word at a time, several times slower than a check and a copy.
PyObject* make_text(Bytes bytes) {
  const auto size = static_cast<Py_ssize_t>(bytes.size());
  // Python shares the strings of up to one character.
  if (size <= 1 || !is_ascii(bytes)) return PyUnicode_DecodeUTF8(bytes.data(), size, nullptr);
  PyObject* text = PyUnicode_New(size, 127);
  if (text != nullptr) bytes.copy(static_cast<char*>(PyUnicode_DATA(text)), bytes.size());
  return text;
}

PyObject* make_scalar(DType type, Bytes bytes) {
  PyArray_Descr* descr = PyArray_DescrFromType(numpy_type(type));
  alignas(8) std::array<char, 8> aligned{};
  bytes.copy(aligned.data(), aligned.size());
  PyObject* scalar = PyArray_Scalar(aligned.data(), descr, nullptr);
  Py_DECREF(descr);
  return scalar;
}

PyObject* make_array(const Encoding& encoding, Bytes bytes) {
  static Array array;  // Reused to save allocating its shape. The GIL guards it.
  decode_array(encoding, bytes, array);
  const Bytes data = array.data;
  PyObject* result = PyArray_SimpleNew(static_cast<int>(array.shape.size()),
                                       reinterpret_cast<const npy_intp*>(array.shape.data()),
                                       numpy_type(array.dtype));
  if (result != nullptr) {
    data.copy(PyArray_BYTES(reinterpret_cast<PyArrayObject*>(result)), data.size());
  }
  return result;
}

// Calls the decoder in mdsio._encodings, with the bytes or, for a list of images, a list of them.
PyObject* decode_in_python(const Encoding& encoding, Bytes bytes) {
  static PyObject* decode = nullptr;
  if (decode == nullptr) {
    decode = nb::getattr(nb::module_::import_("mdsio._encodings"), "decode").release().ptr();
  }
  nb::object data;
  if (encoding.kind >= Kind::kPilList && encoding.kind <= Kind::kJpegArray) {
    nb::list items;
    for (const Bytes item : decode_list(encoding, bytes))
      items.append(nb::bytes(item.data(), item.size()));
    data = items;
  } else {
    data = nb::bytes(bytes.data(), bytes.size());
  }
  return in_python(
      [&] { return PyObject_CallFunction(decode, "sO", encoding.name.c_str(), data.ptr()); });
}

PyObject* make_object(const Encoding& encoding, Bytes bytes) {
  switch (encoding.kind) {
    case Kind::kBytes:
    case Kind::kCustom:
      return make_bytes(bytes);
    case Kind::kStr:
      return make_text(bytes);
    case Kind::kInt:
      return PyLong_FromLongLong(load<std::int64_t>(bytes.data()));
    case Kind::kScalar:
      return make_scalar(*encoding.dtype, bytes);
    case Kind::kArray:
      return make_array(encoding, bytes);
    default:
      return decode_in_python(encoding, bytes);
  }
}

}  // namespace

nb::object decode_value(const Column& column, Bytes bytes) {
  return decode_value(column, bytes, registered_coder(column.encoding));
}

nb::object decode_value(const Column& column, Bytes bytes, nb::handle coder) {
  try {
    PyObject* object = in_python([&] {
      return coder ? PyObject_CallMethod(coder.ptr(), "decode", "N", make_bytes(bytes))
                   : make_object(column.encoding, bytes);
    });
    if (object != nullptr) return nb::steal(object);
    const nb::python_error error;
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError) ||
        error.matches(PyExc_ImportError)) {
      throw nb::python_error(error);
    }
    throw CorruptData(
        cat(Py_TYPE(error.value().ptr())->tp_name, ": ", nb::str(error.value()).c_str()));
  } catch (const CorruptData& error) {
    throw CorruptData(cat("column ", quote(column.name), ": ", error.what()));
  }
}

void refuse_unsafe(const Column& column) {
  if (column.encoding.kind == Kind::kPickle) {
    throw InvalidArgument(cat("column ", quote(column.name),
                              " holds pickles, which can run any code. ",
                              "Pass allow_unsafe_types=True if you trust the dataset"));
  }
}

SampleDecoder::SampleDecoder(std::vector<std::string> columns, bool allow_unsafe_types)
    : columns_(std::move(columns)), allow_unsafe_types_(allow_unsafe_types) {}

const SampleDecoder::Keys& SampleDecoder::keys_for(const Schema& schema,
                                                   const EvolvedColumns* evolved) {
  for (const auto& keys : keys_) {
    if (keys->schema == &schema && keys->evolved == evolved) return *keys;
  }
  Keys keys{&schema, evolved};
  for (const SelectedColumn& selected : select_columns(schema, evolved, columns_)) {
    if (!allow_unsafe_types_) refuse_unsafe(*selected.column);
    PyObject* key = nb::cast(selected.column->name).release().ptr();
    PyUnicode_InternInPlace(&key);
    keys.columns.emplace_back(selected.position, nb::steal(key));
  }
  return *keys_.emplace_back(std::make_unique<Keys>(std::move(keys)));
}

nb::object SampleDecoder::decode(const Schema& schema, Bytes sample,
                                 const EvolvedColumns* evolved) {
  const Keys& keys = keys_for(schema, evolved);
  // On the stack, because decoding in Python may let another thread in.
  std::array<Bytes, 8> few;
  std::vector<Bytes> many(schema.size() > few.size() ? schema.size() : 0);
  const std::span<Bytes> parts = many.empty() ? std::span<Bytes>(few) : many;
  split_sample(schema, sample, parts);
  nb::dict dict;
  for (const auto& [i, key] : keys.columns) {
    const nb::object value = i ? decode_value(schema[*i], parts[*i]) : nb::none();
    if (PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr()) != 0) throw nb::python_error();
  }
  return dict;
}

}  // namespace mdsio::python
