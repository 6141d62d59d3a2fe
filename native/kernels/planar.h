// Kernels for convolution and pooling in which a vector holds adjacent pixels of one channel.
//
// The input is one long row, and each tap is a fixed offset into it: result i of an output combines
// `in[offsets[t] + i]` over the taps t. They are taken in blocks, which are joined pairwise.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

// A kernel may read and write this many vectors beyond `length`.
inline constexpr Index kPlanarSpareVectors = 8;
// So many outputs share each load.
inline constexpr int kPlanarOutputs = 4;

struct PlanarJob {
  Block out;  // a row for each output
  const std::byte* in;
  const Index* offsets;  // in bytes
  Block weights;         // (output, tap), if the kernel takes any
  Index outputs, taps, length;
};

using PlanarKernel = void (*)(const PlanarJob& job);

}  // namespace xrt
