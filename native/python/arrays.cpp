#define XRT_IMPORTS_NUMPY
#include "python/arrays.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/call/memory.h"

namespace xrt {
namespace {

void* try_allocate(void* /*context*/, std::size_t bytes) {
  try {
    return allocate_result(static_cast<Index>(bytes));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

PyDataMem_Handler recycling{
    "xruntime",
    1,
    {nullptr, try_allocate,
     [](void* context, std::size_t count, std::size_t item) {
       void* data = try_allocate(context, count * item);
       return data == nullptr ? data : std::memset(data, 0, count * item);
     },
     [](void* context, void* old, std::size_t bytes) {
       void* data = try_allocate(context, bytes);
       if (data == nullptr || old == nullptr) return data;
       std::memcpy(data, old, std::min<std::size_t>(bytes, capacity_of(static_cast<std::byte*>(old))));
       release_result(static_cast<std::byte*>(old));
       return data;
     },
     [](void* /*context*/, void* data, std::size_t /*bytes*/) {
       release_result(static_cast<std::byte*>(data));
     }}};

PyObject* recycling_capsule = nullptr;

struct AddressRange {
  std::intptr_t begin, end;
};

AddressRange address_range(PyArrayObject* array) {
  const auto start = reinterpret_cast<std::intptr_t>(PyArray_DATA(array));
  AddressRange range{start, start + PyArray_ITEMSIZE(array)};
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) == 0) return {0, 0};
    const Index reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  recycling_capsule = owned(PyCapsule_New(&recycling, "mem_handler", nullptr)).release().ptr();
}

py::object new_array(const py::handle& dtype, Dims dims) {
  Index bytes = as_dtype(dtype)->elsize;
  bool overflows = false;
  for (const Index dim : dims) overflows |= __builtin_mul_overflow(bytes, dim, &bytes);
  if (overflows) throw std::bad_alloc();
  std::byte* data = allocate_result(bytes);
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, as_dtype(dtype.inc_ref()), static_cast<int>(dims.size()),
                           dims.data(), nullptr, data, NPY_ARRAY_CARRAY, nullptr);
  if (array == nullptr) {
    release_result(data);
    throw py::error_already_set();
  }
  auto* fields = reinterpret_cast<PyArrayObject_fields*>(array);
  fields->flags |= NPY_ARRAY_OWNDATA;
  fields->mem_handler = Py_NewRef(recycling_capsule);
  return owned(array);
}

void copy_into(const py::handle& to, const py::handle& from) {
  int status = 0;
  halting_at_exit([&] { status = PyArray_CopyInto(as_array(to), as_array(from)); });
  if (status < 0) throw py::error_already_set();
}

bool may_overlap(const py::handle& a, const py::handle& b) {
  const AddressRange first = address_range(as_array(a));
  const AddressRange second = address_range(as_array(b));
  return first.begin < second.end && second.begin < first.end;
}

bool may_overlap_itself(const py::handle& array) {
  PyArrayObject* view = as_array(array);
  if (PyArray_IS_C_CONTIGUOUS(view)) return false;
  // Safe if each axis steps over all that the axes of smaller strides reach.
  for (int axis = 0; axis < PyArray_NDIM(view); ++axis) {
    const Index stride = std::abs(PyArray_STRIDE(view, axis));
    Index reach = PyArray_ITEMSIZE(view);
    for (int other = 0; other < PyArray_NDIM(view); ++other) {
      const Index smaller = std::abs(PyArray_STRIDE(view, other));
      if (other != axis && smaller <= stride) reach += (PyArray_DIM(view, other) - 1) * smaller;
    }
    if (PyArray_DIM(view, axis) > 1 && stride < reach) return true;
  }
  return false;
}

bool same_elements(const py::handle& a, const py::handle& b) {
  PyArrayObject* first = as_array(a);
  PyArrayObject* second = as_array(b);
  return PyArray_DATA(first) == PyArray_DATA(second) && PyArray_ITEMSIZE(first) == PyArray_ITEMSIZE(second) &&
         std::ranges::equal(dims_of(a), dims_of(b)) &&
         std::equal(PyArray_STRIDES(first), PyArray_STRIDES(first) + PyArray_NDIM(first),
                    PyArray_STRIDES(second));
}

Index element_bits(const py::handle& array, Index position, bool as_float) {
  PyArrayObject* view = as_array(array);
  const char* place = PyArray_BYTES(view);
  for (int axis = PyArray_NDIM(view) - 1; axis >= 0; position /= PyArray_DIM(view, axis--)) {
    place += position % PyArray_DIM(view, axis) * PyArray_STRIDE(view, axis);
  }
  const py::object item = owned(PyArray_GETITEM(view, place));
  if (as_float) return std::bit_cast<Index>(PyFloat_AsDouble(item.ptr()));
  return static_cast<Index>(PyLong_AsUnsignedLongLongMask(item.ptr()));
}

}  // namespace xrt
