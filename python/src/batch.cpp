// _core.Batch and _core.BatchColumn, which mdsio.batch wraps.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <mdsio/batch.h>
#include <mdsio/error.h>

#include "base/text.h"
#include "python/src/decode.h"
#include "python/src/encode.h"
#include "python/src/numpy.h"
#include "python/src/registry.h"
#include "reader/batch/batch_columns.h"
#include "reader/batch/padding.h"

namespace mdsio::python {
namespace {

using Positions = std::vector<std::size_t>;

template <Number T>
nb::object copy_to_array(const std::vector<T>& numbers, DType type = kDTypeOf<T>) {
  const auto size = static_cast<npy_intp>(numbers.size());
  nb::object array = checked(PyArray_SimpleNew(1, &size, numpy_type(type)));
  std::ranges::copy(numbers,
                    static_cast<T*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()))));
  return array;
}

// The array is writable, or torch.from_numpy would warn. Changing the values harms nothing here.
nb::object view_of(nb::handle column, DType type, Bytes values, const Shape& shape) {
  nb::object array = checked(PyArray_SimpleNewFromData(
      static_cast<int>(shape.size()), reinterpret_cast<const npy_intp*>(shape.data()),
      numpy_type(type), const_cast<char*>(values.data())));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                            column.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object values_of(nb::handle self) {
  const auto& column = nb::cast<const BatchColumn&>(self);
  const Bytes values = column.parts().values;
  Shape shape{column.is_ragged() ? values.size() / size_of(column.dtype()) : column.size()};
  if (const auto& each = column.encoding().shape; each && !column.is_ragged()) {
    shape.insert(shape.end(), each->begin(), each->end());
  }
  return view_of(self, column.dtype(), values, shape);
}

nb::object item_of(nb::handle self, std::size_t i) {
  const auto& column = nb::cast<const BatchColumn&>(self);
  if (i < column.size() && is_missing(column, i)) return nb::none();
  if (column.encoding().kind == Encoding::Kind::kArray) {
    return view_of(self, column.dtype(), column[i], column.shape(i));
  }
  return decode_value({column.name(), column.encoding()}, column[i]);
}

nb::list items_of(nb::handle self) {
  const auto& column = nb::cast<const BatchColumn&>(self);
  const Column stored{column.name(), column.encoding()};
  const bool is_array = stored.encoding.kind == Encoding::Kind::kArray;
  nb::list items;
  for (std::size_t i = 0; i < column.size(); ++i) {
    items.append(is_array || is_missing(column, i) ? item_of(self, i)
                                                   : decode_value(stored, column[i]));
  }
  return items;
}

nb::object nulls_of(const BatchColumn& column) {
  std::vector<std::uint8_t> nulls(column.size());
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    nulls[i] = static_cast<std::uint8_t>(column.is_null(i));
  }
  return copy_to_array(nulls).attr("view")("bool");
}

nb::object padded(const BatchColumn& column, nb::handle value, std::optional<std::int64_t> length) {
  const Shape shape = padded_shape(column, length);
  nb::object result = checked(PyArray_SimpleNew(static_cast<int>(shape.size()),
                                                reinterpret_cast<const npy_intp*>(shape.data()),
                                                numpy_type(column.dtype())));
  auto* array = reinterpret_cast<PyArrayObject*>(result.ptr());
  if (PyArray_FillWithScalar(array, value.ptr()) != 0) throw nb::python_error();
  copy_into_padded(column, shape, PyArray_BYTES(array));
  return result;
}

// `values` is a contiguous array in native byte order, and is copied.
BatchColumn from_parts(std::string name, std::string_view encoding, std::size_t size,
                       nb::handle values, std::vector<std::int64_t> offsets, Shape dims,
                       std::vector<std::int64_t> dim_offsets,
                       std::optional<std::vector<std::uint8_t>> missing) {
  auto* array = reinterpret_cast<PyArrayObject*>(values.ptr());
  if (!PyArray_Check(values.ptr()) || !PyArray_IS_C_CONTIGUOUS(array) ||
      PyArray_ISBYTESWAPPED(array) || !dtype_of(array)) {
    throw InvalidArgument(cat("column ", quote(name), " needs a plain array of numbers"));
  }
  const auto copy = std::make_shared<Buffer>(0);
  copy->append({PyArray_BYTES(array), static_cast<std::size_t>(PyArray_NBYTES(array))});
  return BatchColumn({.name = std::move(name),
                      .encoding = Encoding::parse(encoding),
                      .dtype = *dtype_of(array),
                      .size = size,
                      .values = copy->view(),
                      .owner = copy,
                      .offsets = std::move(offsets),
                      .dims = std::move(dims),
                      .dim_offsets = std::move(dim_offsets),
                      .missing = std::move(missing)});
}

// Converts the objects of a list as a Writer would. Each has its own converter, which owns its
// bytes.
class Converted {
 public:
  Converted(const Column& column, const nb::list& objects)
      : converters_(objects.size(), ValueConverter(column, coder_of(column))) {
    for (std::size_t i = 0; i < converters_.size(); ++i) {
      values_.push_back(converters_[i].convert(objects[i]));
    }
  }
  std::span<const Value> values() const { return values_; }

 private:
  // The arrays of a batch are never decoded by the user's class.
  static nb::object coder_of(const Column& column) {
    return column.encoding.kind == Encoding::Kind::kArray ? nb::object()
                                                          : registered_coder(column.encoding);
  }

  std::vector<ValueConverter> converters_;
  std::vector<Value> values_;
};

void bind_column(nb::module_& module) {
  nb::class_<BatchColumn>(module, "BatchColumn")
      .def_static("from_parts", from_parts, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg(), nb::arg(), nb::arg("missing") = nb::none())
      .def_static("from_list",
                  [](const std::string& name, std::string_view encoding, const nb::list& objects) {
                    const Converted converted({name, Encoding::parse(encoding)}, objects);
                    return BatchColumn(name, encoding, converted.values());
                  })
      .def("renamed",
           [](const BatchColumn& column, std::string name) {
             BatchColumn::Parts parts = column.parts();
             parts.name = std::move(name);
             return BatchColumn(std::move(parts));
           })
      .def("__len__", &BatchColumn::size)
      .def_prop_ro("name", &BatchColumn::name)
      .def_prop_ro("encoding",
                   [](const BatchColumn& column) { return column.encoding().to_string(); })
      .def_prop_ro("is_ragged", &BatchColumn::is_ragged)
      .def("values", values_of)
      .def("offsets",
           [](const BatchColumn& column) { return copy_to_array(column.parts().offsets); })
      .def("dims", [](const BatchColumn& column) { return column.parts().dims; })
      .def("dim_offsets", [](const BatchColumn& column) { return column.parts().dim_offsets; })
      .def("missing", [](const BatchColumn& column) { return column.parts().missing; })
      .def("nulls", nulls_of)
      .def("shape", &BatchColumn::shape)
      .def("padded", padded, nb::arg(), nb::arg().none())
      .def("item", item_of)
      .def("items", items_of);
}

}  // namespace

void bind_batch(nb::module_& module) {
  using Indices = std::vector<std::uint64_t>;
  using Streams = std::vector<std::uint32_t>;
  bind_column(module);
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<Indices, Streams>())
      .def(nb::init<Indices, Streams, std::vector<BatchColumn>>())
      .def("__len__", &Batch::size)
      .def_prop_ro("is_ready", &Batch::is_ready)
      .def("indices",
           [](const Batch& batch) { return copy_to_array(batch.indices(), DType::kInt64); })
      .def("streams",
           [](const Batch& batch) { return copy_to_array(batch.streams(), DType::kInt32); })
      .def("names",
           [](const Batch& batch) {
             nb::list names;
             for (const BatchColumn& column : batch.columns()) names.append(column.name());
             return names;
           })
      .def("contains", &Batch::contains)
      .def("column", [](const Batch& batch, std::string_view name) { return batch[name]; })
      .def("tags", &Batch::tags)
      .def("sample_tags", &Batch::sample_tags)
      .def("with_tags",
           [](Batch batch, Tags tags, std::vector<Tags> of_samples) {
             batch.set_tags(std::move(tags));
             for (std::size_t i = 0; i < of_samples.size(); ++i) {
               batch.set_sample_tags(i, std::move(of_samples[i]));
             }
             return batch;
           })
      .def("slice", &Batch::slice)
      .def("select_samples",
           [](const Batch& batch, const Positions& positions) {
             return batch.select_samples(positions);
           })
      .def("select_columns", &Batch::select_columns)
      .def("select_keys",
           [](const Batch& batch, const std::string& name, const nb::list& keys) {
             return batch.select_keys(name,
                                      Converted({name, batch[name].encoding()}, keys).values());
           })
      .def("reorder",
           [](const Batch& batch, const Positions& order) { return batch.reorder(order); })
      .def("chunk", &Batch::chunk)
      .def("cu_seqlens", &Batch::cu_seqlens)
      .def("chunk_by_stream", &Batch::chunk_by_stream)
      .def_static("concat",
                  [](const std::vector<Batch>& batches) { return Batch::concat(batches); })
      .def("union", &Batch::union_with)
      .def("add_columns", &Batch::add_columns);
}

}  // namespace mdsio::python
