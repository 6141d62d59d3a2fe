#include "runtime/program/record.h"

#include "python/arrays.h"

namespace xrt {
namespace {

PyObject* python(void* object) { return static_cast<PyObject*>(object); }

template <class T>
T checked(T value, T failure) {
  if (value == failure && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

}  // namespace

// A tuple keeps its fields alive, so the view needs no reference of its own.
Record Record::operator[](const char* field) const {
  if (!PyTuple_Check(python(object_))) throw py::type_error("a record is a named tuple");
  return Record(owned(PyObject_GetAttrString(python(object_), field)).ptr());
}

bool Record::is_none() const { return python(object_) == Py_None; }
std::string Record::text() const { return py::handle(python(object_)).cast<std::string>(); }
double Record::as_double() const { return checked(PyFloat_AsDouble(python(object_)), -1.0); }
std::uint64_t Record::bits() const { return checked(PyLong_AsUnsignedLongLongMask(python(object_)), ~0ULL); }
std::size_t Record::size() const { return checked(PyList_Size(python(object_)), Py_ssize_t{-1}); }
Record Record::item(std::size_t index) const { return Record(PyList_GET_ITEM(python(object_), index)); }

}  // namespace xrt
