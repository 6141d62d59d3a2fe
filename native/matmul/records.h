// The matmul kernels that were built, and which of them this CPU can run.
#pragma once

#include <string_view>
#include <vector>

#include "matmul/kernel.h"

namespace xrt {

// For the backend of that instruction set, best first.
std::vector<const MatmulKernel*> usable_matmul_kernels(std::string_view set);

}  // namespace xrt
