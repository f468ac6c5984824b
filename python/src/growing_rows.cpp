#include "python/src/growing_rows.h"

#include <nanobind/stl/string.h>

#include "base/text.h"
#include "python/src/numpy.h"
#include "python/src/shutdown.h"

namespace mdsio::python {
namespace {

using Kind = Encoding::Kind;

// Pickles and the user's own encodings may store None like any other value.
bool encodes_none(const Column& column) {
  return column.encoding.kind == Kind::kPickle || column.encoding.kind == Kind::kCustom;
}

// Whether `encoding` would take `object` and give back something else: bytes as if they were
// encoded, a bool or a Decimal as a plain number, or a list rounded. Only a column that the user
// chose may do that.
bool would_change(const Encoding& encoding, nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyBytes_Check(raw)) return encoding.kind != Kind::kBytes && encoding.kind != Kind::kPng;
  if (encoding.kind == Kind::kArray) {
    return encoding.dtype && is_float(*encoding.dtype) && encoding.dtype != DType::kFloat64 &&
           (PyList_Check(raw) || PyTuple_Check(raw));
  }
  if (PyBool_Check(raw) || PyArray_IsScalar(raw, Bool)) return encoding.kind != Kind::kJson;
  return encoding.dtype && !PyLong_Check(raw) && !PyFloat_Check(raw) &&
         !nb::hasattr(object, "ndim");
}

nb::dict as_dict(nb::handle sample) {
  if (PyDict_CheckExact(sample.ptr())) return nb::borrow<nb::dict>(sample);
  if (!nb::hasattr(sample, "keys")) {
    throw InvalidValue(cat("a sample must be a dict, not ", Py_TYPE(sample.ptr())->tp_name), "");
  }
  nb::dict copy;
  if (PyDict_Update(copy.ptr(), sample.ptr()) != 0) throw nb::python_error();
  return copy;
}

// `number` is an int of up to 64 bits or a float. None stands for any other value.
Value to_value(nb::handle number) {
  if (number.is_none()) return Encoded{};
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  std::int64_t small = 0;
  return nb::try_cast(number, small) ? Value(small) : Value(nb::cast<std::uint64_t>(number));
}

}  // namespace

GrowingRows::GrowingRows(Schema schema, const ColumnGrowth& growth)
    : schema_(std::move(schema)), values_(schema_.size()) {
  for (const Column& column : schema_) {
    PyObject* key = nb::cast(column.name).release().ptr();
    PyUnicode_InternInPlace(&key);
    slots_.push_back({nb::steal(key), ValueConverter(column), growth.has_grown(column)});
  }
}

bool GrowingRows::write(DatasetWriter& writer, nb::handle sample) {
  bool has_grown = false;
  try {
    const nb::dict dict = as_dict(sample);
    bool fits = false;
    try {
      fits = convert(dict);
    } catch (const InvalidValue&) {
      // Ignored: grow_for() throws it again, unless a wider column takes the value.
    }
    if (!fits) has_grown = grow_for(writer, dict);
  } catch (const InvalidValue& error) {
    writer.rethrow_for_sample(error);
  }
  writer.write_row(values_);
  return has_grown;
}

bool GrowingRows::grow_for(DatasetWriter& writer, const nb::dict& sample) {
  GrowingRows wider(writer.growth().widened(schema_, items_of(sample)), writer.growth());
  wider.convert(sample);
  writer.grow(wider.schema_, wider.values_);
  const bool has_grown = wider.schema_ != schema_;
  *this = std::move(wider);
  return has_grown;
}

// Sets `values_`. False if the sample needs other columns.
bool GrowingRows::convert(const nb::dict& sample) {
  std::size_t found = 0;
  bool fits = !slots_.empty();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const nb::object object =
        nb::borrow(PyDict_GetItemWithError(sample.ptr(), slots_[i].key.ptr()));
    if (!object && PyErr_Occurred() != nullptr) throw nb::python_error();
    found += object ? 1 : 0;
    values_[i] = object ? convert(i, object) : Value();
    fits = fits && is_wide_enough(schema_[i].encoding, values_[i]);
  }
  return fits && found == sample.size();
}

Value GrowingRows::convert(std::size_t column, nb::handle object) {
  if (object.is_none() && !encodes_none(schema_[column])) return {};
  if (slots_[column].has_grown && would_change(schema_[column].encoding, object)) {
    refuse_value(schema_[column], nb::cast<std::string>(encodings_function("describe")(object)));
  }
  return slots_[column].converter.convert(object);
}

std::vector<ColumnGrowth::Item> GrowingRows::items_of(const nb::dict& sample) const {
  std::vector<ColumnGrowth::Item> items;
  for (const nb::handle pair : sample.items()) {
    ColumnGrowth::Item& item = items.emplace_back();
    const nb::object key = pair[0], object = pair[1];
    if (!nb::try_cast(key, item.name)) {
      throw InvalidValue(cat("the key ", printable(nb::repr(key).c_str()), " is not text"), "");
    }
    const nb::object inferred = in_python([&] { return encodings_function("infer")(object); });
    item.encoding = nb::cast<std::string>(inferred[0]);
    const auto column = schema_.find(item.name);
    if (!object.is_none() || (column && encodes_none(schema_[*column]))) {
      item.value = to_value(inferred[1]);
    }
  }
  return items;
}

}  // namespace mdsio::python
