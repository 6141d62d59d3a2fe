// The classes from which Python builds a program.
#pragma once

#include <pybind11/pybind11.h>

namespace xrt {

void bind_programs(pybind11::module_& module);

}  // namespace xrt
