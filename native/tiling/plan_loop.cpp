// Measures a call, picks its planner, and puts the planner's decisions together.
#include "tiling/planning.h"

namespace xrt {
namespace {

// Whether the leader's next window starts a few elements on, within the innermost axis of this one.
bool windows_overlap(const Loop& loop, const Axes& kept, const Axes& reduced) {
  if (kept.rank() == 0 || reduced.rank() == 0) return false;
  const Index step = std::abs(kept.back().strides[loop.leader]);
  const Index within = std::abs(reduced.back().strides[loop.leader]);
  return within != 0 && step >= within && step <= 4 * within && step < reduced.back().extent * within;
}

// Few, long reductions are cut into parts, enough to keep the threads busy and to notice an interrupt. A part
// is a power of two of chunks, so joining the parts pairwise gives the bits that one thread would.
Index choose_part_length(const Work& work, Method method, Index units) {
  const auto wanted =
      static_cast<Index>(std::clamp(work.nanoseconds / 5e6, 4.0 * (work.threads - 1), 4096.0));
  if (units >= wanted) return work.length;
  const bool shares_evenly = units % work.threads == 0 && work.nanoseconds < kLongJob;
  if (shares_evenly) return work.length;
  const auto chunks = static_cast<std::uint64_t>(work.length / kReduceChunk * units / wanted);
  const std::uint64_t fewest_chunks =
      method == Method::long_rows ? 4 : 1;  // which a row's kernel takes at once
  return kReduceChunk * static_cast<Index>(std::bit_floor(chunks | fewest_chunks));
}

// Returns whether any store bypasses the caches.
bool plan_non_temporal_stores(const Work& work, Method method, const Tile& tile,
                              std::span<OperandPlan> plans) {
  bool any = false;
  for (int k = 0; k < work.nest.count(); ++k) {
    const OperandSpec& spec = work.loop.operands[k];
    OperandPlan& plan = plans[k];
    if (spec.role != Role::store) continue;
    plan.drains_non_temporally = method != Method::copy && drains_non_temporally(work, tile, plan, spec.item);
    any |= plan.drains_non_temporally || plan.mode == Mode::non_temporal;
  }
  return any;
}

}  // namespace

Work::Work(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team, bool in_cache)
    : loop(loop), nest(nest), budgets(cpu), kept(nest.count()), reduced(nest.count()) {
  for (int i = 0; i < nest.rank(); ++i) ((loop.row_axes >> i & 1) != 0 ? reduced : kept).push(nest.axis(i));
  for (Axes* axes : {&kept, &reduced}) {
    if (axes->rank() <= 1) continue;
    axes->follow(loop.leader);
    axes->merge();
  }
  length = reduced.size();
  const auto results = static_cast<double>(kept.size());
  elements = results * static_cast<double>(length);
  nanoseconds = elements * loop.nanoseconds;
  threads = team.threads_for(nanoseconds);
  slides = windows_overlap(loop, kept, reduced);
  bytes = (slides ? results : elements) * loop.load_bytes + elements * loop.store_bytes;
  from_memory = !in_cache && bytes > static_cast<double>(cpu.last_level_bytes(threads));
  is_long = !in_cache && nanoseconds > kLongestTask;
}

// With link-time optimisation, each planner is inlined whole, and most of its intermediate records vanish.
[[gnu::flatten]] Plan plan_loop(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team,
                                bool in_cache, PlanMemory& memory) {
  const Work work(loop, nest, cpu, team, in_cache);
  if (loop.stages.empty()) return plan_copy(work, memory);
  if (loop.row_axes == 0 && !loop.needs_whole_rows) return plan_map(work, memory);
  return suits_columns(work) ? plan_columns(work, memory) : plan_rows(work, memory);
}

Plan assemble(const Work& work, Method method, const Shape& shape, const Cut& cut, const Operands& operands,
              Prefetcher prefetcher, PlanMemory& memory) {
  Plan plan(work.loop, work.nest, method, cut.tile);
  plan.nanoseconds = work.nanoseconds;
  plan.threads = work.threads;
  plan.grid = make_grid(work, method, shape, cut.grain, memory);
  plan.reduction.length = plan.reduction.part_length = work.length;
  plan.reduction.axes = shape.reduced;
  plan.non_temporal = work.from_memory && plan_non_temporal_stores(work, method, cut.tile, operands.plans);
  plan.scratch = lay_out_scratch(work, method, cut.tile, operands.plans);
  plan.operands = operands.plans;
  plan.offsets = memory.offsets.data();
  if (spans_tiles(method))
    plan.reduction.part_length = choose_part_length(work, method, plan.grid.axes.size());
  if (prefetcher != Prefetcher::none)
    plan.prefetch = plan_prefetch(work, method, prefetcher, cut.tile, plan.grid, operands.plans);
  return plan;
}

}  // namespace xrt
