#pragma once

#include <pybind11/pybind11.h>

namespace xrt {

// The planning of jobs, for tests.
void bind_jobs(pybind11::module_& module);

}  // namespace xrt
