#pragma once

#include "kernels/kernels.h"

namespace xrt {

// Copies the elements whose mask byte is not 0, and writes no others.
using MaskedCopy = void (*)(Block to, Block from, Block mask, Index rows, Index cols);

}  // namespace xrt
