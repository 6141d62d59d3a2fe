// Arrays that grow in place: each is a view of the start of a larger array, its room.
#pragma once

#include "python/arrays.h"

namespace xrt {

// An array of these sizes that starts with the elements of `start`, which is no larger along any axis. It
// shares the memory of `start` if that has room. So the caller must own all of the array that `start` views.
py::object extended(const py::handle& start, const py::handle& dtype, Dims dims);

}  // namespace xrt
