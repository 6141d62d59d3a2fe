// Plans reductions whose vectors lie along a kept axis. Each column of a tile is then one reduction, and each
// row is the next term of all of them.
#include "tiling/planning.h"

namespace xrt {
namespace {

constexpr Index kShortColumn = 3 * kReduceLanes;  // up to this many terms are not worth a stack
constexpr Index kWidthStep = 4 * kCacheLine;
// Of a row. With less, a thread's prefetcher takes much of its neighbour's share.
constexpr Index kNarrowShare = 16 * kCacheLine;

bool has_short_windows(const Work& work) {
  if (!work.slides || !work.loop.may_take_columns) return false;
  const bool steps_by_one = work.leader_stride(work.kept.back()) == work.leader_stride(work.reduced.back());
  // A longer window fills enough vectors as a row.
  const Index longest = std::max<Index>(work.loop.backend->vector_bytes, 32) / (steps_by_one ? 1 : 2);
  return work.kept.back().extent >= 8 && work.reduced.back().extent <= longest;
}

// As in the sum of some rows of a table.
bool gathers_rows(const Work& work) {
  const Axis& across = work.kept.back();
  return across.extent >= 8 && std::ranges::any_of(work.loop.stages, [&](const Stage& stage) {
           return stage.kind == StageKind::gather && !stage.per_row &&
                  across.strides[stage.reads[0]] == stage.item;
         });
}

int choose_column_axis(const Work& work) {
  return work.slides ? work.kept.rank() - 1 : choose_long_axis(work.kept, work.length, kFewestInColumns);
}

// Floats are read a lane at a time, so each row is a stream of its own. From memory those must be long.
bool skips_rows(const Work& work) {
  const Loop& loop = work.loop;
  return work.from_memory && work.length > kShortColumn && loop.passes == 1 && !loop.stages[0].any_order &&
         work.leader_stride(work.kept.back()) == loop.widest;
}

Index choose_width(const Work& work, const Shape& shape) {
  const Index most = work.budgets.columns() * (skips_rows(work) ? 4 : 1);
  // With too few chunks to go round, threads take columns.
  const Index chunks = shape.outer.size() * ceil_div(work.length, kReduceChunk);
  const bool is_narrow = shape.cols.extent * work.loop.widest < kNarrowShare * work.threads;
  const Index takers = chunks < (is_narrow ? 1 : 2) * work.threads ? work.threads : 1;
  const Index pieces = round_up(ceil_div(shape.cols.extent, most >> work.widest_log2()), takers);
  return std::min(shape.cols.extent,
                  round_up(ceil_div(shape.cols.extent, pieces), kWidthStep >> work.widest_log2()));
}

Index columns_budget(const Work& work, const Tile& tile, const Operands& operands, Prefetcher prefetcher) {
  if (prefetcher == Prefetcher::executor) return work.budgets.tile();
  // Two rows for each lane, which halves the traffic to the stack.
  const Index row_bytes = tile.width * work.loop.widest;
  if (row_bytes > work.budgets.columns() && !operands.any_tile_buffer)
    return std::max(work.budgets.unbuffered(), 2 * kReduceLanes * row_bytes);
  // A stack for short columns would take as much room as the buffers of a tile that holds them whole.
  const bool needs_first_level = operands.any_tile_buffer && work.length > kShortColumn;
  return needs_first_level ? work.first_level_budget() : work.budgets.unbuffered();
}

}  // namespace

bool suits_columns(const Work& work) {
  if (work.length <= 1 || work.kept.rank() == 0) return false;
  if (has_short_windows(work)) return true;
  const Index across = work.leader_stride(work.kept.back());
  const Index along = work.leader_stride(work.reduced.back());
  if (work.loop.needs_whole_rows) return false;
  return across == 0 || along == 0 ? gathers_rows(work) : across < along;
}

Plan plan_columns(const Work& work, PlanMemory& memory) {
  const Axis unit = work.nest.unit_axis();
  Shape shape(work);
  shape.reduced = work.reduced;
  shape.cols = shape.outer.take(choose_column_axis(work));
  shape.rows = shape.reduced.pop(unit);
  shape.width = choose_width(work, shape);
  const Tile whole = whole_tile(work, shape);
  const bool reducers_step = 4 * whole.width * work.loop.widest >= work.loop.backend->strip_bytes();
  const Operands operands = plan_operands(work, shape, whole, shape.cols, reducers_step, memory);
  const Prefetcher prefetcher = choose_prefetcher(work, Method::columns, whole, operands);
  const Tile tile = cut_tile(work, whole, columns_budget(work, whole, operands, prefetcher), false);
  const bool is_short = work.length <= kShortColumn && tile.height == work.length;
  const Method method = is_short ? Method::short_columns : Method::columns;
  return assemble(work, method, shape, {tile, {whole.height, whole.width}}, operands, prefetcher, memory);
}

}  // namespace xrt
