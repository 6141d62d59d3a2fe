#pragma once

#include "kernels/kernels.h"

namespace xrt {

// Rounds each row of floats to bytes, with a float32 scale and an int32 zero point of its own.
// xruntime/primitives/quantized_rows.py has the formula. Columns are adjacent.
using QuantizeRows = void (*)(Block levels, Block scales, Block zeros, Block in, Index rows, Index cols);

}  // namespace xrt
