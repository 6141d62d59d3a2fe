// A 3 x 3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.
//
// The result is cut into tiles of 4 x 4 pixels, each of which needs 6 x 6 of the input. A transform turns
// those into 36 numbers for each channel. Each of the 36 then meets its own matrix of transformed weights, in
// an ordinary matmul over a block of tiles, and a second transform turns the 36 sums into pixels.
//
// The transforms mix all of a tile's pixels. So a tile that comes out with a NaN or an infinity is computed
// again directly, which keeps those to the windows that hold them.
#pragma once

#include "convolution/patches.h"
#include "kernels/convolution/winograd.h"
#include "matmul/epilogue.h"

namespace xrt {

// Tasks are blocks of tiles by blocks of output channels.
struct WinogradPlan {
  Index tiles, block_tiles, row_blocks;
  Index block_cols, col_blocks;
  Index chunk_cols;  // a task finishes this many channels at a time
  bool prefetches;   // the pixels, since the caches cannot hold them
  double nanoseconds;
};

// It depends on the size of an image alone, so that an image's bits do not depend on its batch.
bool gains_from_winograd(Index height, Index width);

WinogradPlan plan_winograd(Index tiles, Index inputs, Index outputs, const KernelTraits& kernel,
                           const CpuInfo& cpu, const Team& team);

struct WinogradKernels {
  WinogradPoints points;
  WinogradInput input;
  WinogradOutput output;
};

// One call. The nest's axes are (image, height, width, channel).
struct WinogradCall {
  const WinogradKernels& kernels;
  const Backend& backend;
  const MatmulDriver& driver;
  const Epilogue& epilogue;
  bool uses_post_ops;  // which must not replace an addend
  const LoopNest& nest;
  const Index* registers;
  const Windows& windows;
  std::byte* weights;      // packed, for the direct sum
  std::byte* transformed;  // 36 packed matrices
};

void run_winograd(const WinogradCall& call, Worker& self);

}  // namespace xrt
