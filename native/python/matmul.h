// The packing of constant matrices, and the planners of matmul and attention.
#pragma once

#include <pybind11/pybind11.h>

namespace xrt {

void bind_matmul(pybind11::module_& module);

}  // namespace xrt
