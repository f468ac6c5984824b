// NumPy's C API, which makes and reads arrays several times as fast as any generic route.
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL mdsio_numpy_api
#ifndef MDSIO_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <optional>

#include <mdsio/schema.h>

namespace mdsio::python {

inline int numpy_type(DType type) {
  switch (type) {
    case DType::kUInt8:
      return NPY_UINT8;
    case DType::kUInt16:
      return NPY_UINT16;
    case DType::kUInt32:
      return NPY_UINT32;
    case DType::kUInt64:
      return NPY_UINT64;
    case DType::kInt8:
      return NPY_INT8;
    case DType::kInt16:
      return NPY_INT16;
    case DType::kInt32:
      return NPY_INT32;
    case DType::kInt64:
      return NPY_INT64;
    case DType::kFloat16:
      return NPY_FLOAT16;
    case DType::kFloat32:
      return NPY_FLOAT32;
    case DType::kFloat64:
      return NPY_FLOAT64;
  }
  return NPY_NOTYPE;
}

/// Nothing for an array of a type that the format lacks.
inline std::optional<DType> dtype_of(PyArrayObject* array) {
  const int type = PyArray_TYPE(array);
  const auto bits = static_cast<unsigned>(PyArray_ITEMSIZE(array)) * 8;
  if (bits > 64 || !(PyTypeNum_ISINTEGER(type) || PyTypeNum_ISFLOAT(type))) return std::nullopt;
  return static_cast<DType>(bits + (PyTypeNum_ISFLOAT(type)    ? 2
                                    : PyTypeNum_ISSIGNED(type) ? 1
                                                               : 0));
}

}  // namespace mdsio::python
