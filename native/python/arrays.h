// NumPy arrays in and out, through NumPy's C API: py::array_t would triple the cost of a small call.
#pragma once

#include <pybind11/pybind11.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL xruntime_numpy_api
#ifndef XRT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <unistd.h>

#include <span>

#include "kernels/elementwise/machine_code.h"

namespace xrt {

namespace py = pybind11;

using Dims = std::span<const npy_intp>;

void import_numpy();

inline py::object owned(PyObject* created) {
  if (created == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(created);
}
inline py::object shared(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }

// Wraps a call that acquires the GIL. At shutdown, Python ends a daemon thread that asks for it by unwinding
// its stack, whose destructors would then touch Python objects. Wait for the process to end instead.
template <class Function>
void halting_at_exit(Function call) {
  struct Halt {
    bool unwinding = true;
    ~Halt() {
      while (unwinding) pause();
    }
  } halt;
  call();
  halt.unwinding = false;
}

inline PyArrayObject* as_array(const py::handle& array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}
inline PyArray_Descr* as_dtype(const py::handle& dtype) {
  return reinterpret_cast<PyArray_Descr*>(dtype.ptr());
}
inline Dims dims_of(const py::handle& array) {
  return {PyArray_DIMS(as_array(array)), static_cast<std::size_t>(PyArray_NDIM(as_array(array)))};
}

// In either byte order.
inline bool has_dtype(const py::handle& array, const py::handle& dtype) {
  const PyArray_Descr* found = PyArray_DESCR(as_array(array));
  const PyArray_Descr* wanted = as_dtype(dtype);
  return found == wanted || (found->kind == wanted->kind && found->elsize == wanted->elsize);
}

// Whether kernels can use its memory as it is.
inline bool is_native(const py::handle& array, const py::handle& dtype) {
  return has_dtype(array, dtype) && PyArray_ISALIGNED(as_array(array)) &&
         PyArray_ISNOTSWAPPED(as_array(array));
}

// C-contiguous, uninitialised, and owning memory that is recycled when it dies.
py::object new_array(const py::handle& dtype, Dims dims);
void copy_into(const py::handle& to, const py::handle& from);

bool may_overlap(const py::handle& a, const py::handle& b);
bool may_overlap_itself(const py::handle& array);
bool same_elements(const py::handle& a, const py::handle& b);

// An element in C order. A float is given as the bits of its double.
Index element_bits(const py::handle& array, Index position, bool as_float);

}  // namespace xrt
