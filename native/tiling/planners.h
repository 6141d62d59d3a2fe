// Plans a loop for one call. Strides are known only when arrays arrive, so this runs on every call, in a few
// dozen nanoseconds. A plan depends on the arguments alone, so tests can ask for any machine's.
#pragma once

#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"
#include "tiling/plan.h"

namespace xrt {

// Whether the loop has no result to write, and so needs no plan.
inline bool is_empty(const Loop& loop, const LoopNest& nest) {
  for (int i = 0; i < nest.rank(); ++i) {
    if (nest.axis(i).extent == 0 && (loop.row_axes >> i & 1) == 0) return true;
  }
  return false;
}

// `in_cache` says that the operands have just been used, however large they are.
Plan plan_loop(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team, bool in_cache,
               PlanMemory& memory);

}  // namespace xrt
