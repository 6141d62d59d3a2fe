// Plans reductions and row kernels whose vectors lie along the reduced axes. A tile holds whole rows if they
// are short enough, or if a stage needs a row's result within that row. Otherwise a row takes many tiles.
#include "tiling/planning.h"

namespace xrt {
namespace {

constexpr Index kShortRow = 8;

bool has_long_rows(const Work& work) {
  const bool is_one_pass = work.loop.stages.size() == 1 && work.reduced.rank() == 1;
  const Index longest = (is_one_pass ? 16 : 2) * work.budgets.tile() >> work.widest_log2();
  return !work.loop.needs_whole_rows && work.length > longest;
}

Plan plan_long_rows(const Work& work, PlanMemory& memory) {
  const Axis unit = work.nest.unit_axis();
  Shape shape(work);
  shape.reduced = work.reduced;
  shape.cols = shape.reduced.pop(unit);
  shape.rows = shape.reduced.pop(unit);
  shape.width = shape.cols.extent;
  const Tile whole = whole_tile(work, shape);
  const Operands operands = plan_operands(work, shape, whole, unit, false, memory);
  const Prefetcher prefetcher = choose_prefetcher(work, Method::long_rows, whole, operands);
  const Index budget = operands.any_tile_buffer ? work.first_level_budget() : work.budgets.unbuffered();
  const Cut cut{cut_tile(work, whole, budget, true), {whole.height, whole.width}};
  return assemble(work, Method::long_rows, shape, cut, operands, prefetcher, memory);
}

Shape shape_whole_rows(const Work& work) {
  const Axis unit = work.nest.unit_axis();
  Shape shape(work);
  if (work.length > 0) shape.segments = work.reduced;
  shape.cols = work.length > 0 ? shape.segments.pop(unit) : Axis{0, unit.strides};
  shape.width = shape.cols.extent;
  const int across = find_transposed_axis(work, shape.cols, shape.outer);
  shape.transposed = across >= 0 && work.length <= work.budgets.tile();
  // A row kernel overlaps the passes of different rows, and so needs more of them.
  const Index fewest = work.loop.has_row_kernel ? 4 * kMostInSegments : kMostInSegments / 2;
  const int axis = shape.transposed ? across : choose_long_axis(shape.outer, work.length, fewest);
  shape.rows = axis < 0 ? unit : shape.outer.take(axis);
  return shape;
}

Plan plan_whole_rows(const Work& work, PlanMemory& memory) {
  const Loop& loop = work.loop;
  const Shape shape = shape_whole_rows(work);
  const Tile whole = whole_tile(work, shape);
  const bool is_short =
      loop.row_axes != 0 && loop.reductions > 0 && work.length > 0 && work.length < kShortRow;
  const bool reducers_step = loop.row_axes != 0 && (loop.has_row_kernel || !is_short);
  const Operands operands = plan_operands(work, shape, whole, shape.rows, reducers_step, memory);
  const Prefetcher prefetcher = choose_prefetcher(work, Method::rows, whole, operands);
  const bool is_one_pass =
      !operands.any_tile_buffer && loop.passes == 1 && prefetcher != Prefetcher::executor;
  const Index budget = is_one_pass ? work.budgets.unbuffered() : work.first_level_budget();
  const Cut cut = cut_for_threads(work, shape, whole, budget, work.budgets.tile(), false);
  const Method method =
      is_short && cut.tile.height >= kFewestRowsToTranspose ? Method::short_rows : Method::rows;
  return assemble(work, method, shape, cut, operands, prefetcher, memory);
}

}  // namespace

Plan plan_rows(const Work& work, PlanMemory& memory) {
  return has_long_rows(work) ? plan_long_rows(work, memory) : plan_whole_rows(work, memory);
}

}  // namespace xrt
