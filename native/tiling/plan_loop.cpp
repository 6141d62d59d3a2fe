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

Work measure(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team, bool in_cache) {
  Work work{loop,  nest,  Budgets(cpu), Axes(nest.count()), Axes(nest.count()), 0, 0, 0, 0, 1,
            false, false, false};
  for (int i = 0; i < nest.rank(); ++i)
    ((loop.row_axes >> i & 1) != 0 ? work.reduced : work.kept).push(nest.axis(i));
  for (Axes* axes : {&work.kept, &work.reduced}) {
    if (axes->rank() <= 1) continue;
    axes->follow(loop.leader);
    axes->merge();
  }
  work.length = work.reduced.size();
  const auto results = static_cast<double>(work.kept.size());
  work.elements = results * static_cast<double>(work.length);
  work.nanoseconds = work.elements * loop.nanoseconds;
  work.threads = team.threads_for(work.nanoseconds);
  work.slides = windows_overlap(loop, work.kept, work.reduced);
  work.bytes = (work.slides ? results : work.elements) * loop.load_bytes + work.elements * loop.store_bytes;
  work.from_memory = !in_cache && work.bytes > static_cast<double>(cpu.last_level_bytes(work.threads));
  work.is_long = !in_cache && work.nanoseconds > kLongestTask;
  return work;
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

Plan plan_loop(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team, bool in_cache,
               PlanMemory& memory) {
  const Work work = measure(loop, nest, cpu, team, in_cache);
  if (loop.stages.empty()) return plan_copy(work, memory);
  if (loop.row_axes == 0 && !loop.needs_whole_rows) return plan_map(work, memory);
  return suits_columns(work) ? plan_columns(work, memory) : plan_rows(work, memory);
}

Plan assemble(const Work& work, Method method, const Shape& shape, const Cut& cut, const Operands& operands,
              Prefetcher prefetcher, PlanMemory& memory) {
  Plan plan{
      .loop = work.loop,
      .nest = work.nest,
      .method = method,
      .nanoseconds = work.nanoseconds,
      .threads = work.threads,
      .tile = cut.tile,
      .grid = make_grid(work, method, shape, cut.grain, memory),
      .reduction = {work.length, shape.reduced, work.length},
      .prefetch = {},
      .non_temporal = work.from_memory && plan_non_temporal_stores(work, method, cut.tile, operands.plans),
      .scratch = lay_out_scratch(work, method, cut.tile, operands.plans),
      .operands = operands.plans,
      .offsets = memory.offsets.data()};
  if (spans_tiles(method))
    plan.reduction.part_length = choose_part_length(work, method, plan.grid.axes.size());
  if (prefetcher != Prefetcher::none)
    plan.prefetch = plan_prefetch(work, method, prefetcher, cut.tile, plan.grid, operands.plans);
  return plan;
}

}  // namespace xrt
