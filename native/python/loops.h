// The passes of a loop whose body is an engine.
#pragma once

#include <pybind11/pybind11.h>

namespace xrt {

void bind_loops(pybind11::module_& module);

}  // namespace xrt
