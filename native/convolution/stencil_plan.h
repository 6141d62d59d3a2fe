// How a depthwise convolution or a pool with channels last is cut into tasks. No choice here changes a
// result's bits.
#pragma once

#include "convolution/windows.h"
#include "kernels/convolution/stencil.h"
#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"

namespace xrt {

// Its pixels are `batches` runs of `rows`, each a whole number of the images' rows.
struct StencilProblem {
  const Windows& windows;
  Index batches, rows;
  Index vector_bytes;
  bool is_weighted;
  Index rounds;
  double epilogue_nanoseconds;  // for each result; 0 if post-ops stand for the epilogue
};

// Tasks are blocks of pixels by blocks of channels.
struct StencilPlan {
  Line line;
  Index block_rows, row_blocks, block_cols, col_blocks;
  double nanoseconds;
};

StencilPlan plan_stencil(const StencilProblem& problem, const CpuInfo& cpu, const Team& team);

}  // namespace xrt
