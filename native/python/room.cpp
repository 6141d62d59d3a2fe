#include "python/room.h"

#include <algorithm>

#include "runtime/program/axes.h"

namespace xrt {
namespace {

py::object start_of(const py::handle& room, Dims dims) {
  PyArrayObject* whole = as_array(room);
  Py_INCREF(PyArray_DESCR(whole));
  py::object view =
      owned(PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(whole), PyArray_NDIM(whole), dims.data(),
                                 PyArray_STRIDES(whole), PyArray_DATA(whole), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(view), room.inc_ref().ptr()) < 0) throw py::error_already_set();
  return view;
}

bool has_room(const py::handle& start, const py::handle& room, Dims dims) {
  if (!PyArray_Check(room.ptr())) return false;
  PyArrayObject* part = as_array(start);
  PyArrayObject* whole = as_array(room);
  return PyArray_DATA(part) == PyArray_DATA(whole) && PyArray_DESCR(part) == PyArray_DESCR(whole) &&
         std::ranges::equal(dims, dims_of(room), std::less_equal{}) &&
         std::equal(PyArray_STRIDES(part), PyArray_STRIDES(part) + dims.size(), PyArray_STRIDES(whole));
}

}  // namespace

py::object extended(const py::handle& start, const py::handle& dtype, Dims dims) {
  // Growth by a share of the size copies each element only a few times in all. An odd count keeps the heads
  // of a cache from lying a large power of two apart.
  const auto with_spare = [](npy_intp size) { return (size + size / 2 + 64) | 1; };
  const Dims before = dims_of(start);
  if (is_native(start, dtype)) {
    if (std::ranges::equal(before, dims)) return shared(start.ptr());
    const py::handle room = PyArray_BASE(as_array(start));
    if (room && has_room(start, room, dims)) return start_of(room, dims);
  }
  if (before.size() != dims.size()) throw py::value_error("an array changed during the call");
  npy_intp capacity[kMaxRank];
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (before[axis] > dims[axis]) throw py::value_error("an array changed during the call");
    if (dims[axis] > NPY_MAX_INTP / 2) throw std::bad_alloc();
    capacity[axis] = before[axis] == dims[axis] ? dims[axis] : with_spare(dims[axis]);
  }
  const py::object room = new_array(dtype, {capacity, dims.size()});
  copy_into(start_of(room, before), start);
  return start_of(room, dims);
}

}  // namespace xrt
