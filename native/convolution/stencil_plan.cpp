#include "convolution/stencil_plan.h"

namespace xrt {
namespace {

// Sliding starts a new tile with each row of the image, so it does not suit rows that half fill their tiles.
Line choose_line(const StencilProblem& problem) {
  const WindowAxis& width = problem.windows.axes[2];
  const Line line{width.kernel, width.stride};
  const bool slides = problem.is_weighted && width.dilation == 1 && 2 * width.count > kStencilRows &&
                      problem.windows.channels * problem.windows.item >= problem.vector_bytes &&
                      std::ranges::count(kSlidingLines, line) > 0;
  return slides ? line : Line{};
}

}  // namespace

StencilPlan plan_stencil(const StencilProblem& problem, const CpuInfo& cpu, const Team& team) {
  const Windows& windows = problem.windows;
  const Line line = choose_line(problem);
  const Index pitch = round_up(windows.channels * windows.item, problem.vector_bytes);
  const double per_vector =
      (line.taps > 1 ? 0.2 : 0.3) * static_cast<double>(windows.taps() * problem.rounds) + 0.5;
  const double per_pixel =
      per_vector * static_cast<double>(pitch) / static_cast<double>(problem.vector_bytes) +
      problem.epilogue_nanoseconds * static_cast<double>(windows.channels);
  const double nanoseconds = per_pixel * static_cast<double>(windows.pixels());
  const Index threads = team.threads_for(nanoseconds);

  // A block's pointers, and results that an epilogue reads, should still be in the first-level cache by then.
  const Index pointers = windows.taps() / line.taps * line.stride;
  const Index bytes = pointers * Index{sizeof(void*)} + (problem.epilogue_nanoseconds > 0 ? pitch : 0);
  const Index share = ceil_div(problem.rows, ceil_div(threads > 1 ? 4 * threads : 1, problem.batches));
  const Index wanted = std::max(std::min(cpu.l1_bytes / 4 / bytes, share), Index{2} * kStencilRows);
  const Index width = windows.axes[2].count;
  const Index grain = line.taps > 1 && width <= 2 * wanted ? width : kStencilRows;
  const Index block_rows = std::max(wanted / grain, Index{1}) * grain;
  const Index row_blocks = ceil_div(problem.rows, block_rows);

  // With too few pixels to go round, threads share the channels too. The last block takes what is left over.
  const Index tile_cols = kStencilRows * problem.vector_bytes / windows.item;
  const Index tiles = std::max(windows.channels / tile_cols, Index{1});
  const Index block_tiles = ceil_div(tiles, ceil_div(threads, problem.batches * row_blocks));
  return {line, block_rows, row_blocks, block_tiles * tile_cols, ceil_div(tiles, block_tiles), nanoseconds};
}

}  // namespace xrt
