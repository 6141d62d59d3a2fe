// Plans a loop without stages, which copies operand 0 to operand 1. Only the target's buffer is ever used.
#include "tiling/planning.h"

namespace xrt {
namespace {

Index copy_budget(const Work& work, const Tile& tile, const Operands& operands) {
  // Both sides need long stretches of adjacent elements to come from memory at its speed.
  if (tile.transposed && work.from_memory) return work.budgets.transposed();
  if (!operands.any_tile_buffer) return work.budgets.unbuffered();
  const OperandPlan& source = operands.plans[0];
  const bool is_direct = !operands.plans[1].is_buffered();
  // Segments of adjacent elements are copied in one pass, which no cache has to hold.
  const bool is_one_pass =
      tile.segments > 1 && source.col == work.loop.widest && source.spacing != Spacing::by_element;
  if (is_one_pass && is_direct) return work.budgets.unbuffered();
  if (is_one_pass && work.from_memory) return 4 * work.budgets.tile();
  return (is_direct || work.from_memory ? 2 : 1) * work.budgets.tile();
}

Method copy_method(const Work& work, const Tile& tile, const OperandPlan& source, const OperandPlan& target) {
  const int item = work.loop.widest;
  if (!target.is_buffered()) return Method::copy;
  if (source.spacing != Spacing::even || source.col != item || target.spacing != Spacing::even)
    return Method::buffered_copy;
  if (!drains_non_temporally(work, tile, target, item)) return Method::copy;
  // Short rows are put together first, so that they go out as whole cache lines.
  const bool has_short_rows = tile.row_length() * item < 16 * kCacheLine;
  return has_short_rows ? Method::buffered_copy : Method::non_temporal_copy;
}

}  // namespace

Plan plan_copy(const Work& work, PlanMemory& memory) {
  const Shape shape = shape_elementwise(work);
  Tile whole = whole_tile(work, shape);
  whole.row_by_row = true;
  const Operands operands = plan_operands(work, shape, whole, shape.rows, false, memory);
  const Prefetcher prefetcher = choose_prefetcher(work, Method::copy, whole, operands);
  const Index short_share = (whole.transposed ? 1 : 2) * work.budgets.tile();
  const Cut cut = cut_for_threads(work, shape, whole, copy_budget(work, whole, operands), short_share,
                                  whole.segments == 1);
  const Method method = copy_method(work, cut.tile, operands.plans[0], operands.plans[1]);
  return assemble(work, method, shape, cut, operands, prefetcher, memory);
}

}  // namespace xrt
