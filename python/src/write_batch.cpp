#include "python/src/write_batch.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/number.h"
#include "python/src/encode.h"
#include "python/src/numpy.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/rows.h"

namespace mdsio::python {
namespace {

template <class T>
T* in_capsule(nb::handle capsule, const char* name) {
  auto* pointer = static_cast<T*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (pointer == nullptr) throw nb::python_error();
  if (pointer->release == nullptr) throw InvalidArgument("the Arrow data was already consumed");
  return pointer;
}

ArrowType record_in(nb::handle schema) {
  return parse_record_type(*in_capsule<ArrowSchema>(schema, "arrow_schema"));
}

OwnedStream take_stream(nb::handle capsule) {
  return OwnedStream(in_capsule<ArrowArrayStream>(capsule, "arrow_array_stream"));
}

// Arrow arrays of one type, end to end.
class ChunkedArray {
 public:
  explicit ChunkedArray(OwnedStream stream) : type_(ArrowType::parse(*read_schema(*stream.get()))) {
    while (auto array = read_next(*stream.get())) add(std::move(*array));
  }
  ChunkedArray(nb::handle schema, nb::handle array)
      : type_(ArrowType::parse(*in_capsule<ArrowSchema>(schema, "arrow_schema"))) {
    add(OwnedArray(in_capsule<ArrowArray>(array, "arrow_array")));
  }

  ArrowType& type() { return type_; }
  std::size_t size() const { return starts_.back(); }

  // The array that holds `row`, and the row's place in it.
  std::pair<const ArrowArray&, std::int64_t> find(std::size_t row) {
    if (row < starts_[last_] || row >= starts_[last_ + 1]) {
      last_ = std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
    }
    return {*arrays_[last_], row - starts_[last_]};
  }

 private:
  void add(OwnedArray array) {
    check_array(type_, *array);
    starts_.push_back(size() + array->length);
    arrays_.push_back(std::move(array));
  }

  ArrowType type_;
  std::vector<OwnedArray> arrays_;
  std::vector<std::size_t> starts_{0};
  std::size_t last_ = 0;
};

ColumnValues from_arrow(const Column& column, nb::handle capsules) {
  const auto chunks = nb::len(capsules) == 1
                          ? std::make_shared<ChunkedArray>(take_stream(capsules[0]))
                          : std::make_shared<ChunkedArray>(capsules[0], capsules[1]);
  chunks->type().name = column.name;
  check_storable(chunks->type(), column);
  return {column.name, chunks->size(),
          [chunks, converter = CellConverter(column)](std::size_t row) mutable {
            const auto [array, i] = chunks->find(row);
            return converter.convert(chunks->type(), array, i);
          }};
}

// The array must be in C order and native byte order, with a dtype that MDS supports.
ColumnValues from_numpy(const Column& column, nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const DType type = dtype_of(array).value();
  const std::size_t rows = PyArray_DIM(array, 0);
  Shape shape(PyArray_DIMS(array) + 1, PyArray_DIMS(array) + PyArray_NDIM(array));
  std::size_t bytes = size_of(type);
  for (const std::uint64_t size : shape) bytes *= size;
  return {column.name, rows,
          [type, bytes, shape = std::move(shape), data = PyArray_BYTES(array)](std::size_t i) {
            return shape.empty() ? load_number(type, data + i * bytes)
                                 : ArrayView{type, {data + i * bytes, bytes}, shape};
          }};
}

ColumnValues from_tuple(const Column& column, nb::handle values) {
  return {column.name, nb::len(values),
          [values, converter = ValueConverter(column)](std::size_t i) mutable {
            return converter.convert(PyTuple_GET_ITEM(values.ptr(), static_cast<Py_ssize_t>(i)));
          }};
}

}  // namespace

void write_columns(DatasetWriter& writer, const nb::dict& columns) {
  std::vector<ColumnValues> batch;
  bool needs_gil = false;
  for (const auto [key, values] : columns) {
    const auto name = nb::cast<std::string>(key);
    const auto found = writer.schema().find(name);
    if (!found) {
      writer.drop_field(name);
      continue;
    }
    const bool objects = PyTuple_Check(values.ptr());
    const auto read = objects ? from_tuple : PyArray_Check(values.ptr()) ? from_numpy : from_arrow;
    batch.push_back(read(writer.schema()[*found], values));
    needs_gil = needs_gil || objects;
  }
  if (needs_gil) return writer.write_batch(batch);
  blocking([&] { writer.write_batch(batch); });
}

void write_arrow(DatasetWriter& writer, nb::handle capsule, bool whole) {
  OwnedStream stream = take_stream(capsule);
  blocking([&] {
    if (!whole) return writer.write_batch(*stream.get());
    ChunkedArray chunks(std::move(stream));
    const ArrowType& record = chunks.type();
    std::vector<ColumnValues> batch;
    for (const std::size_t field : writer.match_record(record)) {
      const Column& column = writer.schema()[batch.size()];
      batch.emplace_back(column.name, chunks.size(),
                         [&, field, converter = CellConverter(column)](std::size_t row) mutable {
                           const auto [array, i] = chunks.find(row);
                           return converter.convert_field(record, array, field, i);
                         });
    }
    writer.write_batch(batch);
  });
}

void bind_arrow(nb::module_& module) {
  module.def("arrow_columns", [](nb::handle schema) { return arrow_columns(record_in(schema)); });
  module.def("check_arrow_columns", [](nb::handle schema, const Columns& columns) {
    match_fields(record_in(schema), Schema(columns));
  });
}

}  // namespace mdsio::python
