// Kernels that combine a window's taps for each channel by itself: depthwise convolution and pooling.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

struct StencilJob {
  Block out;                         // its rows have room for whole vectors
  const std::byte* const* pointers;  // for each tap in turn, to the adjacent channels of each row
  Block weights;                     // a row for each tap, if the kernel takes any
  Index taps, rows, channels;
};

using StencilKernel = void (*)(const StencilJob& job);

}  // namespace xrt
