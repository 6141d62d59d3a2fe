// The two transforms of Winograd's F(4x4, 3x3), on float32 channels. convolution/winograd.h has the method.
#pragma once

#include "kernels/post_ops.h"

namespace xrt {

inline constexpr int kWinogradOutputs = 4;  // along each side of a tile
inline constexpr int kWinogradInputs = 6;
inline constexpr int kWinogradPlanes = kWinogradInputs * kWinogradInputs;

// The polynomials are evaluated at 0, infinity, and plus and minus these two.
struct WinogradPoints {
  float near, far;
};

// A matrix of tiles by channels for each of the 36 positions in a tile. Rows have room for whole vectors.
struct Planes {
  std::byte* data;
  Index plane, row;  // strides in bytes
};

// `pointers` has, for each of the 36 positions in turn, the adjacent channels of each tile.
using WinogradInput = void (*)(WinogradPoints points, const Planes& to, const std::byte* const* pointers,
                               Index tiles, Index channels);

// Of a run of tiles that are neighbours along the width.
struct WinogradPixels {
  const PostOps* rows;  // for each row of the image
  Index height, width, channels;
};

// Sets `finite` for each tile.
using WinogradOutput = void (*)(WinogradPoints points, const WinogradPixels& to, const Planes& from,
                                bool* finite);

}  // namespace xrt
