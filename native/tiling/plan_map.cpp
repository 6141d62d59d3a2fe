// Plans a loop in which each element of the results depends on one element of each operand.
#include "tiling/planning.h"

namespace xrt {
namespace {

Index map_budget(const Work& work, const Tile& tile, const Operands& operands, Prefetcher prefetcher) {
  // Both sides need long stretches of adjacent elements to come from memory at its speed.
  if (tile.transposed && work.from_memory) return work.budgets.transposed();
  if (prefetcher == Prefetcher::executor) return work.first_level_budget();
  if (!operands.any_tile_buffer && work.loop.stages.size() == 1) return work.budgets.unbuffered();
  // Buffers are filled one at a time, and the processor's prefetcher needs a long stretch of each operand.
  if (work.from_memory && tile.rows.extent == 1) return 4 * work.budgets.tile();
  return work.first_level_budget(operands.spread);
}

}  // namespace

Plan plan_map(const Work& work, PlanMemory& memory) {
  const Shape shape = shape_elementwise(work);
  const Tile whole = whole_tile(work, shape);
  const Operands operands = plan_operands(work, shape, whole, shape.rows, false, memory);
  const Prefetcher prefetcher = choose_prefetcher(work, Method::map, whole, operands);
  const Index budget = map_budget(work, whole, operands, prefetcher);
  const Cut cut = cut_for_threads(work, shape, whole, budget, work.budgets.tile(), whole.segments == 1);
  return assemble(work, Method::map, shape, cut, operands, prefetcher, memory);
}

}  // namespace xrt
