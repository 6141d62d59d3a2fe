#include "convolution/planar_plan.h"

#include <numeric>

#include "kernels/convolution/planar.h"

namespace xrt {
namespace {

// Taps of one phase share a plane, unless they lie so far apart that a plane for each is less to copy.
PlanarAxis plan_axis(const WindowAxis& axis, Index most) {
  const Index blocks = ceil_div(axis.count, std::max<Index>(most, 1));
  const Index block = ceil_div(axis.count, blocks);
  const Index phases = axis.stride / std::gcd(axis.stride, axis.dilation);
  const Index shift = axis.dilation * phases / axis.stride;
  const Index length = block + (axis.kernel - 1) / phases * shift;
  const bool shares = phases < axis.kernel && phases * length < axis.kernel * block;
  return {block, ceil_div(axis.count, block), shares ? phases : axis.kernel, shares ? shift : 0,
          shares ? length : block};
}

}  // namespace

PlanarPlan plan_planar(const PlanarProblem& problem, const CpuInfo& cpu, const Team& team) {
  constexpr Index kFewestPixels = 384;  // of a block, which is rounded up to whole tiles
  const Windows& windows = problem.windows;
  const auto& [depth, height, width] = windows.axes;
  const Index phases = std::min(height.stride, height.kernel) * std::min(width.stride, width.kernel);
  const Index copied = windows.channels * depth.kernel * phases;
  const double per_tap = (problem.outputs >= kPlanarOutputs ? 0.15 : 0.25) *
                         static_cast<double>(windows.item) / static_cast<double>(problem.vector_bytes);
  const double per_result =
      per_tap * static_cast<double>(windows.channels * windows.taps()) + problem.epilogue_nanoseconds;
  const Index pixels = windows.pixels() * problem.groups;
  const double nanoseconds =
      static_cast<double>(pixels) *
      (per_result * static_cast<double>(problem.outputs) + 0.1 * static_cast<double>(copied));
  const Index threads = team.threads_for(nanoseconds);

  // A block's planes and results should stay in the second-level cache.
  const Index fitting = cpu.l2_bytes / 6 / ((copied + problem.outputs) * windows.item);
  const Index share = threads > 1 ? pixels / (4 * threads) : pixels;
  const Index most = std::max(std::min(fitting, share), kFewestPixels);
  PlanarPlan plan{};
  // A block copies the rows of its neighbours' windows too, so a wide image gets narrower blocks.
  const Index fewest_rows = std::min({2 * (height.kernel - 1) / height.stride + 1, height.count, Index{16}});
  plan.axes[2] = plan_axis(width, std::max(most / fewest_rows, kFewestPixels));
  plan.axes[1] = plan_axis(height, most / plan.axes[2].block);
  plan.axes[0] = plan_axis(depth, 1);
  plan.block_groups = std::clamp<Index>(most / plan.plane_size(), 1, problem.groups);
  plan.group_blocks = ceil_div(problem.groups, plan.block_groups);
  plan.tasks = windows.images * plan.group_blocks * depth.count * plan.axes[1].blocks * plan.axes[2].blocks;
  plan.nanoseconds = nanoseconds;
  return plan;
}

}  // namespace xrt
