// The guards on a compiled function's Python arguments and captured variables. (Guards on sizes are part
// of a Program.)
//
// The tracer writes them as a straight-line program of (op, source register, payload). Registers 0 and 1
// hold `args` and `kwargs`, and instruction i writes register i + 2. An instruction either fetches an
// object (an item, an attribute, a closure's cell), checks one (its identity, type, value or length), or
// marks one as an input of the graph. It runs on every call, and the first failure rejects the variant.
#pragma once

#include <optional>
#include <vector>

#include "python/arrays.h"

namespace xrt {

class ArgumentGuards {
 public:
  // Where an object is during a run: `fixed` if it is the same in every call, and else in a register.
  struct Location {
    PyObject* fixed;
    int index;
    [[nodiscard]] PyObject* in(const std::vector<py::object>& registers) const {
      return fixed != nullptr ? fixed : registers[index].ptr();
    }
  };
  struct Binding {
    Location source;
    int input;
  };

  ArgumentGuards() = default;
  // The list must outlive this object, unchanged.
  explicit ArgumentGuards(const py::list& guards);

  // Whether every guard holds.
  bool run(PyObject* args, PyObject* kwargs, std::vector<py::object>& registers) const;
  // After a run: `args`, `kwargs`, and then what each guard found or checked.
  [[nodiscard]] py::tuple as_tuple(const std::vector<py::object>& registers) const;
  // The input that the argument at this position is, or -1 if none. Nothing, if a guard looks at its value.
  [[nodiscard]] std::optional<int> input_of_any_value(Py_ssize_t position) const;
  [[nodiscard]] const std::vector<Binding>& bindings() const { return bindings_; }

 private:
  // `code` to `call` fetch, and `is` to `absent` check. The order matters.
  enum class Op : std::uint8_t {
    root,
    code,
    item,
    attr,
    cell,
    context,
    gather,
    call,
    is,
    equal,
    type,
    len,
    keys,
    absent,
    input
  };
  struct Guard {
    Op op;
    Location source, out;  // if `out` is fixed, a fetch must find that very object
    PyObject* type;        // if not null, a fetch must find an object of this type
    PyObject* payload;
    Py_ssize_t number;  // the payload, if it is a small int; else -1
  };

  [[nodiscard]] PyObject* fetch(const Guard& guard, const std::vector<py::object>& registers) const;
  static bool holds(const Guard& guard, PyObject* object);

  std::vector<Guard> guards_;
  std::vector<Binding> bindings_;
  std::vector<Location> locations_{{nullptr, 0}, {nullptr, 1}};  // by the tracer's register numbers
  int registers_ = 2;
};

}  // namespace xrt
