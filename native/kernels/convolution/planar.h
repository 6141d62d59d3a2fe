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

// The most taps that are combined one after another.
inline constexpr Index kPlanarBlockTaps = 32;

// A pool down the columns of one channel, which reads the input where it lies, and nothing outside it.
// Row r of `out` combines those of the rows `first + r * stride + tap * dilation` that `in` has.
struct ColumnPoolJob {
  Block out, in;  // with adjacent columns
  Index rows, cols, in_rows;
  Index first, stride, taps, dilation;
};

using ColumnPoolKernel = void (*)(const ColumnPoolJob& job);

}  // namespace xrt
