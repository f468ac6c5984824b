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

#include <bit>
#include <optional>

#include <mdsio/schema.h>

namespace mdsio::python {

inline int numpy_type(DType type) {
  constexpr int kUnsigned[] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64};
  constexpr int kSigned[] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64};
  constexpr int kFloat[] = {NPY_NOTYPE, NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64};
  const int* by_size = is_float(type) ? kFloat : is_unsigned(type) ? kUnsigned : kSigned;
  return by_size[std::countr_zero(size_of(type))];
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
