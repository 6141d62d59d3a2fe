// Shows Python the plans of a program's loops, without running them.
#pragma once

#include "python/arrays.h"

namespace xrt {

void bind_tilings(py::module_& module);

}  // namespace xrt
