// A straight-line program over Python objects. It finds a compiled function's inputs among its
// arguments and captures, and checks that all else is as it was when the function was traced.
#pragma once

#include <vector>

#include "python/arrays.h"

namespace xrt {

class Probes {
 public:
  // An object that is the same in every call, or else a register.
  struct Source {
    PyObject* fixed;
    int index;
    [[nodiscard]] PyObject* in(const std::vector<py::object>& registers) const {
      return fixed != nullptr ? fixed : registers[index].ptr();
    }
  };
  struct Binding {
    Source source;
    int input;
  };

  Probes() = default;
  // The list must outlive this object, unchanged.
  explicit Probes(const py::list& probes);

  bool run(PyObject* args, PyObject* kwargs, std::vector<py::object>& registers) const;
  // After a run: `args`, `kwargs`, and then what each probe found or checked.
  [[nodiscard]] py::tuple as_tuple(const std::vector<py::object>& registers) const;
  [[nodiscard]] const std::vector<Binding>& bindings() const { return bindings_; }

 private:
  enum class Op : std::uint8_t {
    root,
    code,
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
    Source source, out;  // a fetch into a fixed object checks that it found that one
    PyObject* type;      // that a fetch must find, or null
    PyObject* payload;
    Py_ssize_t number;  // the payload, if it is a small int; else -1
  };

  [[nodiscard]] PyObject* fetch(const Probe& probe, const std::vector<py::object>& registers) const;
  static bool holds(const Probe& probe, PyObject* object);

  std::vector<Probe> probes_;
  std::vector<Binding> bindings_;
  std::vector<Source> homes_{{nullptr, 0}, {nullptr, 1}};
  int registers_ = 2;
};

}  // namespace xrt
