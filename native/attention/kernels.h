// The kernels that attention needs besides matmul and softmax.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

// Multiplies whole vectors, in place, by the float with these bits.
using ScaleKernel = void (*)(std::byte* data, Index bytes, std::uint64_t factor);

// Joins one query's results for several blocks of keys, in their order. Row b of `results` is that of block b
// alone, in whole vectors, and row b of `statistics` is what the softmax left for it, and is overwritten.
struct MergeJob {
  std::byte* out;  // whole vectors
  Block results, statistics;
  Index blocks, width;
  bool nan_as_zero;
};
using MergeKernel = void (*)(const MergeJob& job);

}  // namespace xrt
