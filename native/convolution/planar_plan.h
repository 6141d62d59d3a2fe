// How a planar convolution or pool is cut into tasks, and how a task lays out its input. No choice here
// changes a result's bits.
//
// A task copies the part of the input that its windows cover into planes, with any padding written out. A
// stride becomes several planes, one for each phase. All planes have the same pitch, so that each tap is one
// offset for the whole block, and the block is one long row. The results that fall between two real rows are
// dropped.
#pragma once

#include "convolution/windows.h"
#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"

namespace xrt {

// Along one axis, tap t reads the plane `t % planes`, from position `t / planes * shift` on.
struct PlanarAxis {
  Index block, blocks;  // the results of a task, and the tasks
  Index planes, shift;
  Index length;  // of a plane
};

struct PlanarProblem {
  const Windows& windows;
  Index groups, outputs;  // the latter of one group
  Index vector_bytes;
  double epilogue_nanoseconds;  // for each result
};

// Tasks go over the images, the blocks along each axis and the blocks of groups, in that order.
struct PlanarPlan {
  PlanarAxis axes[kSpatialAxes];
  Index block_groups, group_blocks;
  Index tasks;
  double nanoseconds;

  [[nodiscard]] Index planes() const { return axes[0].planes * axes[1].planes * axes[2].planes; }
  [[nodiscard]] Index plane_size() const { return axes[1].length * axes[2].length; }
};

PlanarPlan plan_planar(const PlanarProblem& problem, const CpuInfo& cpu, const Team& team);

}  // namespace xrt
