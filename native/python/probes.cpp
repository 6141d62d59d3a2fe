#include "python/probes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace xrt {
namespace {

bool is_frozen(PyObject* object) {
  for (; object != nullptr && PyArray_Check(object); object = PyArray_BASE(as_array(object))) {
    if (PyArray_ISWRITEABLE(as_array(object))) return false;
  }
  return true;
}

bool equals(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_Check(a))
    return std::bit_cast<Index>(PyFloat_AS_DOUBLE(a)) == std::bit_cast<Index>(PyFloat_AS_DOUBLE(b));
  return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

bool has_keys(PyObject* dict, PyObject* keys) {
  if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); ++i) {
    if (PyDict_Next(dict, &position, &key, nullptr) == 0) return false;
    if (!equals(shared(key).ptr(), PyTuple_GET_ITEM(keys, i))) return false;
  }
  return true;
}

}  // namespace

Probes::Probes(const py::list& probes) {
  constexpr std::array<std::string_view, 14> kNames{"root", "item",   "attr",   "cell", "gather",
                                                    "call", "is",     "equal",  "type", "len",
                                                    "keys", "absent", "frozen", "input"};
  for (const py::handle row : probes) {
    const auto [name, register_index, payload] = row.cast<std::tuple<std::string, std::size_t, py::object>>();
    const auto* const found = std::ranges::find(kNames, name);
    if (found == kNames.end()) throw py::value_error("unknown probe " + name);
    const auto op = static_cast<Op>(found - kNames.begin());
    const int source = homes_.at(register_index);
    const int out = op <= Op::call ? static_cast<int>(homes_.size()) : source;
    const bool numbered =
        PyLong_CheckExact(payload.ptr()) && payload >= py::int_(0) && payload < py::int_(1 << 30);
    const Py_ssize_t number = numbered ? payload.cast<Py_ssize_t>() : -1;
    homes_.push_back(out);
    if (op == Op::input) {
      bindings_.push_back({source, static_cast<int>(number)});
    } else {
      probes_.push_back({op, source, out, payload.ptr(), number});
    }
  }
}

PyObject* Probes::fetch(const Probe& probe, const std::vector<py::object>& registers) const {
  PyObject* object = registers[probe.source].ptr();
  switch (probe.op) {
    case Op::root:
      return Py_NewRef(probe.payload);
    case Op::item:
      if (PyTuple_CheckExact(object) && probe.number >= 0 && probe.number < PyTuple_GET_SIZE(object)) {
        return Py_NewRef(PyTuple_GET_ITEM(object, probe.number));
      }
      if (PyDict_CheckExact(object)) return Py_XNewRef(PyDict_GetItemWithError(object, probe.payload));
      return PyObject_GetItem(object, probe.payload);
    case Op::attr:
      return PyObject_GetAttr(object, probe.payload);
    case Op::cell:
      return PyCell_Get(object);
    case Op::gather: {  // a list of what the payload's registers hold
      py::list gathered;
      for (const py::handle index : py::handle(probe.payload))
        gathered.append(registers.at(homes_.at(index.cast<std::size_t>())));
      return gathered.release().ptr();
    }
    default:
      return PyObject_CallOneArg(probe.payload, object);
  }
}

bool Probes::holds(const Probe& probe, PyObject* object) {
  switch (probe.op) {
    case Op::is:
      return object == probe.payload;
    case Op::equal:
      return equals(object, probe.payload);
    case Op::type:
      return reinterpret_cast<PyObject*>(Py_TYPE(object)) == probe.payload;
    case Op::len:
      return (PyTuple_CheckExact(object) ? PyTuple_GET_SIZE(object) : PyObject_Length(object)) ==
             probe.number;
    case Op::keys:
      return has_keys(object, probe.payload);
    case Op::absent:
      return PySequence_Contains(object, probe.payload) == 0;
    default:
      return PyArray_Check(object) && is_frozen(object);
  }
}

bool Probes::run(PyObject* args, PyObject* kwargs, std::vector<py::object>& registers) const {
  static PyObject* const no_keywords = PyDict_New();
  if (registers.size() < homes_.size()) registers.resize(homes_.size());
  registers[0] = shared(args);
  registers[1] = shared(kwargs == nullptr ? no_keywords : kwargs);
  for (const Probe& probe : probes_) {
    if (probe.op > Op::call) {
      if (holds(probe, registers[probe.source].ptr())) continue;
    } else if (PyObject* result = fetch(probe, registers)) {
      registers[probe.out] = owned(result);
      continue;
    }
    if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0)
      throw py::error_already_set();
    PyErr_Clear();
    return false;
  }
  return true;
}

py::tuple Probes::as_tuple(const std::vector<py::object>& registers) const {
  py::tuple all(homes_.size());
  for (std::size_t i = 0; i < homes_.size(); ++i) all[i] = registers[homes_[i]];
  return all;
}

}  // namespace xrt
