// Non-maximum suppression. Its result's size depends on the data, so it is a task between parts, not a step.
#pragma once

#include <pybind11/pybind11.h>

namespace xrt {

void bind_suppression(pybind11::module_& module);

}  // namespace xrt
