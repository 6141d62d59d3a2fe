// Decides who prefetches, and how far ahead (see kernels/prefetch.h).
//
// If one kernel reads the operands where they lie, it prefetches as it reads. If a tile goes through buffers
// or several stages, memory would idle through all but the first of those passes. Then the executor
// prefetches instead, a tile ahead, and spreads that over all the passes.
#include "kernels/prefetch.h"
#include "tiling/planning.h"

namespace xrt {
namespace {

constexpr Index kLongestPrefetchedRow = 8 << 10;
// A lone stream has all of the memory's speed to itself.
constexpr Index kLongRowDistance = 4 * kLeastPrefetchDistance;

// As opposed to one that is broadcast within the tile, and so is read from memory only once.
bool buffers_a_full_operand(const Work& work, const Operands& operands) {
  return std::ranges::any_of(operands.plans.first(work.nest.count()), [](const OperandPlan& plan) {
    return plan.is_buffered() && plan.row != 0 && plan.col != 0;
  });
}

bool gains_from_executor(const Work& work, Method method, const Tile& whole, const Operands& operands) {
  const Loop& loop = work.loop;
  const bool buffered = operands.any_tile_buffer;
  if (method == Method::copy) return buffered;
  if (method == Method::columns) return buffered && work.from_memory;
  if (method == Method::long_rows) return false;
  if (loop.has_row_kernel && !loop.has_chains) return false;  // it overlaps its own passes
  if (loop.passes > 1) return true;
  // It has a turn only between rows, and a long row's lines would all be asked for at once.
  if (loop.row_axes != 0)
    return buffered || (work.from_memory && work.length * loop.widest <= kLongestPrefetchedRow);
  return buffered && whole.height > 1 && (!work.from_memory || buffers_a_full_operand(work, operands));
}

// The fewest whole steps that come to `least` bytes.
Index in_whole_steps(Index least, Index step) {
  return step == 0 ? 0 : ceil_div(least, std::abs(step)) * step;
}

Prefetch plan_for_kernels(const Work& work, Method method, const Tile& tile, const Grid& grid,
                          std::span<OperandPlan> plans) {
  const Loop& loop = work.loop;
  bool in_chains = false;
  for (int k = 0; k < work.nest.count(); ++k) {
    const OperandSpec& spec = loop.operands[k];
    OperandPlan& plan = plans[k];
    const bool is_read_in_place =
        spec.role == Role::load && !plan.is_buffered() && plan.mode == Mode::adjacent;
    if (!is_read_in_place || !spec.in_chain || spec.per_row || (plan.row == 0 && tile.rows.extent > 1))
      continue;
    plan.mode = Mode::prefetched;
    in_chains = loop.has_chains;
  }
  Index distance = 0;
  if (loop.has_row_kernel) distance = in_whole_steps(kRowGroupBytes, tile.rows.strides[loop.leader]);
  if (method == Method::short_columns && grid.axes.rank() > 0)
    distance = in_whole_steps(kLeastPrefetchDistance, grid.axes.back().strides[loop.leader]);
  if (method == Method::long_rows && !in_chains) distance = kLongRowDistance;
  // The processor follows narrow rows by itself.
  const Index row = tile.rows.strides[loop.leader];
  if (method == Method::columns && !in_chains && 4 * std::abs(row) >= kLeastPrefetchDistance)
    distance = in_whole_steps(kLeastPrefetchDistance, row);
  return {in_chains || distance != 0 ? Prefetcher::kernels : Prefetcher::none, distance};
}

// Chains, reductions and non-temporal drains work in pieces. No other pass gives the executor a turn.
Index find_pace(const Work& work, std::span<const OperandPlan> plans) {
  Index bytes = 0;
  for (const Stage& stage : work.loop.stages) {
    if ((stage.kind == StageKind::chain && !stage.per_row) || stage.kind == StageKind::reduce)
      bytes += stage.item;
  }
  for (int k = 0; k < work.nest.count(); ++k) {
    if (plans[k].drains_non_temporally) bytes += work.loop.operands[k].item;
  }
  return bytes;
}

// A family is the tiles that differ only in the grid's axes after `row_axis`. If an operand is interleaved
// among them, each would prefetch all the same lines. Returns the family's size, or 1 if no operand is like
// that.
Index find_family(const Work& work, const Tile& tile, const Grid& grid, std::span<OperandPlan> plans) {
  if (tile.transposed || grid.row_axis < 0 || grid.col_axis >= 0) return 1;
  Index family = 1;
  for (int i = grid.row_axis + 1; i < grid.axes.rank(); ++i) family *= grid.axes[i].extent;
  bool any = false;
  for (int k = 0; family > 1 && k < work.nest.count(); ++k) {
    OperandPlan& plan = plans[k];
    const Index read = family * tile.row_length() * work.loop.operands[k].item;
    plan.shared_by_family = plan.row <= 2 * read && plan.row * tile.height <= work.budgets.unbuffered();
    for (int i = grid.row_axis + 1; i < grid.axes.rank(); ++i)
      plan.shared_by_family &= grid.axes[i].strides[k] > 0 && grid.axes[i].strides[k] < plan.row;
    any |= plan.shared_by_family;
  }
  return any ? family : 1;
}

}  // namespace

Prefetcher choose_prefetcher(const Work& work, Method method, const Tile& whole, const Operands& operands) {
  if (work.is_long && gains_from_executor(work, method, whole, operands)) return Prefetcher::executor;
  return work.from_memory ? Prefetcher::kernels : Prefetcher::none;
}

Prefetch plan_prefetch(const Work& work, Method method, Prefetcher by, const Tile& tile, const Grid& grid,
                       std::span<OperandPlan> plans) {
  if (by == Prefetcher::kernels) return plan_for_kernels(work, method, tile, grid, plans);
  const Index pace = find_pace(work, plans);
  if (pace == 0) return {};
  return {Prefetcher::executor, 0, pace, find_family(work, tile, grid, plans)};
}

}  // namespace xrt
