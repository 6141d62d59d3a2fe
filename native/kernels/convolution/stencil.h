// Kernels that combine a window's taps for each channel by itself: depthwise convolution and pooling. A
// vector holds adjacent channels.
//
// A window's taps come in lines. Neighbouring windows share most of the pixels of a line, and a kernel that
// slides along it loads each of them once. For other windows, each tap is a line of its own.
//
// A convolution in small groups is a depthwise one in rounds. In round r, channel c of the input adds to
// channel `c ^ r` of the result. The inputs stay in their lanes, and the totals change lanes between rounds.
#pragma once

#include "kernels/post_ops.h"

namespace xrt {

// Result p reads the pixels `p * stride + t` of a line, for each of its taps t.
struct Line {
  Index taps = 1, stride = 1;
  bool operator==(const Line&) const = default;
};

// Weighted kernels slide along these, if the channels fill a vector.
inline constexpr Line kSlidingLines[] = {{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}};

// The results in a tile: enough to hide the latency of a multiply-add.
inline constexpr int kStencilRows = 8;

// A kernel may follow this many pointers beyond the end of a line, and drop the results.
inline constexpr Index kSparePointers = 2 * kStencilRows;

struct StencilJob {
  const PostOps* ops;  // which must not replace an addend
  Index first_row;     // in their operands
  Line line;
  const std::byte* const* pointers;  // to the channels of each pixel of the first line
  Index lines, line_pitch;           // the latter counts pointers
  Block weights;                     // if the kernel takes any: for each round, a row for each tap
  Index rows, channels;
  Index rounds;  // the channels in a group, which are a power of two
};

using StencilKernel = void (*)(const StencilJob& job);

}  // namespace xrt
