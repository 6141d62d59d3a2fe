// A straight-line program over Python objects. It finds a compiled function's inputs among its
// arguments and captures, and checks that all else is as it was when the function was traced.
#pragma once

#include <functional>
#include <vector>

#include "python/arrays.h"

namespace xrt {

class Probes {
 public:
  struct Binding {
    int source, input;
  };

  Probes() = default;
  // The list must outlive this object, unchanged.
  explicit Probes(const py::list& probes);

  // Register 0 is `args`, register 1 is `kwargs`, and probe i writes register i + 2.
  bool run(PyObject* args, PyObject* kwargs, std::vector<py::object>& registers) const;
  [[nodiscard]] py::tuple as_tuple(const std::vector<py::object>& registers) const;
  [[nodiscard]] const std::vector<Binding>& bindings() const { return bindings_; }

 private:
  enum class Op : std::uint8_t {
    root,
    item,
    attr,
    cell,
    gather,
    call,
    is,
    equal,
    type,
    len,
    keys,
    absent,
    frozen,
    input
  };
  struct Probe {
    Op op;
    int source;  // the register that holds the object, past any checks on it
    int out;
    PyObject* payload;
    Py_ssize_t number;  // the payload, if it is a small int; else -1
  };

  [[nodiscard]] PyObject* fetch(const Probe& probe, const std::vector<py::object>& registers) const;
  static bool holds(const Probe& probe, PyObject* object);

  std::vector<Probe> probes_;
  std::vector<Binding> bindings_;
  std::vector<int> homes_{0, 1};
};

}  // namespace xrt
