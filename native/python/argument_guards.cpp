#include "python/argument_guards.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace xrt {
namespace {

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

ArgumentGuards::ArgumentGuards(const py::list& guards) {
  constexpr std::array<std::string_view, 15> kNames{"root",    "",       "item", "attr",   "cell",
                                                    "context", "gather", "call", "is",     "equal",
                                                    "type",    "len",    "keys", "absent", "input"};
  std::vector<std::tuple<Op, std::size_t, PyObject*>> rows;
  // Checks of an identity or a type become part of the guard that fetches the object.
  std::vector<PyObject*> identities(guards.size() + 2), types(guards.size() + 2);
  for (const py::handle row : guards) {
    auto [name, source, payload] = row.cast<std::tuple<std::string, std::size_t, py::object>>();
    const auto* const found = std::ranges::find(kNames, name);
    if (found == kNames.end()) throw py::value_error("unknown guard " + name);
    const auto op = static_cast<Op>(found - kNames.begin());
    // These two come in an `xruntime.tracing.held.Held`, which keeps the object alive for us.
    if (op == Op::is || op == Op::root) payload = payload.attr("thing");
    if (op == Op::is) identities.at(source) = payload.ptr();
    if (op == Op::type) types.at(source) = payload.ptr();
    rows.emplace_back(op, source, payload.ptr());
  }
  for (const auto& [op, from, payload] : rows) {
    const Location source = locations_.at(from);
    const py::handle given(payload);
    const bool numbered = PyLong_CheckExact(payload) && given >= py::int_(0) && given < py::int_(1 << 30);
    const Py_ssize_t number = numbered ? given.cast<Py_ssize_t>() : -1;
    Location location = op == Op::root ? Location{payload, 0} : source;
    if (op == Op::input) {
      bindings_.push_back({source, static_cast<int>(number)});
    } else if (op > Op::call) {
      const bool is_fetched =
          from >= 2 && std::get<0>(rows[from - 2]) > Op::root && std::get<0>(rows[from - 2]) <= Op::call;
      const bool is_done = is_fetched && ((op == Op::is && identities[from] == payload) ||
                                          (op == Op::type && types[from] == payload));
      if (!is_done) guards_.push_back({op, source, {}, nullptr, payload, number});
    } else if (op != Op::root) {
      PyObject* identity = identities[locations_.size()];
      location = {identity, identity == nullptr ? registers_++ : 0};
      const bool is_code = op == Op::attr && source.fixed != nullptr && PyFunction_Check(source.fixed) &&
                           given.equal(py::str("__code__"));
      guards_.push_back(
          {is_code ? Op::code : op, source, location, types[locations_.size()], payload, number});
    }
    locations_.push_back(location);
  }
}

PyObject* ArgumentGuards::fetch(const Guard& guard, const std::vector<py::object>& registers) const {
  PyObject* object = guard.source.in(registers);
  switch (guard.op) {
    case Op::code:
      return Py_NewRef(PyFunction_GET_CODE(object));
    case Op::item:
      if (PyTuple_CheckExact(object) && guard.number >= 0 && guard.number < PyTuple_GET_SIZE(object)) {
        return Py_NewRef(PyTuple_GET_ITEM(object, guard.number));
      }
      if (PyDict_CheckExact(object)) return Py_XNewRef(PyDict_GetItemWithError(object, guard.payload));
      return PyObject_GetItem(object, guard.payload);
    case Op::attr:
      return PyObject_GetAttr(object, guard.payload);
    case Op::cell:
      return PyCell_Get(object);
    case Op::context: {  // the value of a ContextVar
      PyObject* value = nullptr;
      return PyContextVar_Get(object, nullptr, &value) == 0 ? value : nullptr;
    }
    case Op::gather: {  // a list of what the payload's registers hold
      py::list gathered;
      for (const py::handle index : py::handle(guard.payload))
        gathered.append(py::handle(locations_.at(index.cast<std::size_t>()).in(registers)));
      return gathered.release().ptr();
    }
    default:
      return PyObject_CallOneArg(guard.payload, object);
  }
}

bool ArgumentGuards::holds(const Guard& guard, PyObject* object) {
  switch (guard.op) {
    case Op::is:
      return object == guard.payload;
    case Op::equal:
      return equals(object, guard.payload);
    case Op::type:
      return reinterpret_cast<PyObject*>(Py_TYPE(object)) == guard.payload;
    case Op::len:
      return (PyTuple_CheckExact(object) ? PyTuple_GET_SIZE(object) : PyObject_Length(object)) ==
             guard.number;
    case Op::keys:
      return has_keys(object, guard.payload);
    default:
      return PySequence_Contains(object, guard.payload) == 0;
  }
}

bool ArgumentGuards::run(PyObject* args, PyObject* kwargs, std::vector<py::object>& registers) const {
  static PyObject* const no_keywords = PyDict_New();
  if (std::ssize(registers) < registers_) registers.resize(registers_);
  registers[0] = shared(args);
  registers[1] = shared(kwargs == nullptr ? no_keywords : kwargs);
  for (const Guard& guard : guards_) {
    if (guard.op > Op::call) {
      if (holds(guard, guard.source.in(registers))) continue;
    } else if (PyObject* result = fetch(guard, registers)) {
      py::object found = owned(result);
      if (guard.type != nullptr && reinterpret_cast<PyObject*>(Py_TYPE(result)) != guard.type) return false;
      if (guard.out.fixed != nullptr && guard.out.fixed != result) return false;
      if (guard.out.fixed == nullptr) registers[guard.out.index] = std::move(found);
      continue;
    }
    if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0)
      throw py::error_already_set();
    PyErr_Clear();
    return false;
  }
  return true;
}

std::optional<int> ArgumentGuards::input_of_any_value(Py_ssize_t position) const {
  int held_in = -1;
  const auto is_register = [](const Location& location, int index) {
    return location.fixed == nullptr && location.index == index;
  };
  for (const Guard& guard : guards_) {
    if (is_register(guard.source, 0) && guard.op == Op::call) return {};
    if (is_register(guard.source, 0) && guard.op == Op::item && guard.number == position) {
      if (guard.out.fixed != nullptr || held_in >= 0) return {};
      held_in = guard.out.index;
    } else if (guard.op == Op::gather) {
      const auto is_held = [&](py::handle index) {
        return is_register(locations_.at(index.cast<std::size_t>()), held_in);
      };
      if (std::any_of(py::handle(guard.payload).begin(), py::handle(guard.payload).end(), is_held)) return {};
    } else if (is_register(guard.source, held_in) && guard.op != Op::type) {
      return {};
    }
  }
  if (held_in < 0) return {};
  const auto binding =
      std::ranges::find_if(bindings_, [&](const Binding& b) { return is_register(b.source, held_in); });
  return binding == bindings_.end() ? -1 : binding->input;
}

py::tuple ArgumentGuards::as_tuple(const std::vector<py::object>& registers) const {
  py::tuple all(locations_.size());
  for (std::size_t i = 0; i < locations_.size(); ++i) all[i] = py::handle(locations_[i].in(registers));
  return all;
}

}  // namespace xrt
