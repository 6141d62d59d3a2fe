// Walks the grid, and within a reduction that spans tiles, walks its terms.
#include "runtime/cpu/cpu.h"
#include "tiling/executor.h"

namespace xrt {
namespace {

// `next_of(operand)` gives its address in the next tile.
void aim_prefetcher(Frame& frame, const Index* indices, auto next_of) {
  const Plan& plan = *frame.plan;
  frame.prefetcher.clear();
  for (int k = 0; k < plan.nest.count(); ++k) {
    const OperandSpec& spec = plan.loop.operands[k];
    if (spec.role != Role::load || spec.per_row) continue;
    if (const std::byte* next = next_of(k); next != frame.addresses[k].tile)
      frame.prefetcher.add_operand(plan, k, next, indices);
  }
  frame.prefetcher.set_pace(plan.prefetch.pace * frame.height * frame.row_length);
}

void run_tiles(Frame& frame, Index begin, Index end) {
  const Plan& plan = *frame.plan;
  const Grid& grid = plan.grid;
  const Tile& tile = plan.tile;
  Index indices[kMaxRank];
  grid.axes.unravel(begin, indices);
  const auto address = [&](int k) { return plan.nest.data(k) + grid.axes.offset(indices, k); };
  const auto grains_in = [&](Index size, Index grain, Index extent) {
    return grain >= size ? 1 : size == extent ? end : size / grain;
  };
  const Index units_in_tile = grains_in(tile.height, grid.grain.rows, tile.rows.extent) *
                              grains_in(tile.width, grid.grain.cols, tile.cols.extent);
  for (Index at = begin; at < end; at += units_in_tile) {
    const Index taken = std::min(units_in_tile, end - at);
    const Index first_row = grid.row_axis < 0 ? 0 : indices[grid.row_axis] * grid.grain.rows;
    const Index first_col = grid.col_axis < 0 ? 0 : indices[grid.col_axis] * grid.grain.cols;
    frame.set_size(std::min(taken * grid.grain.rows, tile.rows.extent - first_row),
                   std::min(taken * grid.grain.cols, tile.cols.extent - first_col));
    for (int k = 0; k < plan.nest.count(); ++k) frame.addresses[k].tile = address(k);
    indices[0] += taken - 1;
    grid.axes.advance(indices);
    if (plan.prefetch.by == Prefetcher::executor) aim_prefetcher(frame, indices, address);
    run_tile(frame);
  }
  if (plan.non_temporal) finish_non_temporal_stores();
}

// Joins the entries that `terms` terms have left on each stack, from the top down.
void collapse_stacks(const Frame& frame, Index terms) {
  const Index rest = terms % kReduceChunk;
  const int entries = std::popcount(static_cast<std::uint64_t>(terms / kReduceChunk)) + int{rest > 0};
  for_each_reduction(frame.plan->loop, [&](const Stage& stage, int reduction) {
    if (keeps_only_totals(frame, stage)) return;
    const Index entry = kReduceLanes * frame.results * stage.item;
    std::byte* bottom = frame.stack(reduction);
    for (int e = entries - 1; e > 0; --e) {
      const Index lanes = e == entries - 1 && rest > 0 ? std::min(rest, kReduceLanes) : kReduceLanes;
      stage.reducer->merge(bottom + (e - 1) * entry, bottom + e * entry, lanes * frame.results);
    }
  });
}

// Whether each reduction of a long row has met the truth that decides it, within its first `terms` terms.
bool is_decided(const Frame& frame, Index terms) {
  const Index lanes = kReduceLanes * std::popcount(static_cast<std::uint64_t>(terms / kReduceChunk));
  bool all = true;
  for_each_reduction(frame.plan->loop, [&](const Stage& stage, int reduction) {
    const std::byte* truths = frame.stack(reduction);
    const bool decisive = stage.decided_by == true;
    std::uint8_t found = 0;
    for (Index i = 0; i < lanes; ++i) found |= (truths[i] != std::byte{0}) == decisive;
    all &= found != 0;
  });
  return all;
}

}  // namespace

void run_units(Frame& frame, Index begin, Index end) {
  const Plan& plan = *frame.plan;
  if (!spans_tiles(plan.method)) return run_tiles(frame, begin, end);
  for (Index unit = begin; unit < end; ++unit) {
    select_unit(frame, unit);
    accumulate(frame, 0, plan.reduction.length);
    finish_unit(frame, frame.stack(0), plan.scratch.stack_bytes);
  }
}

void select_unit(Frame& frame, Index unit) {
  const Plan& plan = *frame.plan;
  const Grid& grid = plan.grid;
  Index indices[kMaxRank];
  grid.axes.unravel(unit, indices);
  for (int k = 0; k < plan.nest.count(); ++k)
    frame.addresses[k].unit = plan.nest.data(k) + grid.axes.offset(indices, k);
  const Index first_col = grid.col_axis < 0 ? 0 : indices[grid.col_axis] * grid.grain.cols;
  frame.set_size(1, std::min(plan.tile.width, plan.tile.cols.extent - first_col));
}

void accumulate(Frame& frame, Index begin, Index end) {
  const Plan& plan = *frame.plan;
  const Tile& tile = plan.tile;
  const bool by_columns = plan.method == Method::columns;
  const Index terms_in_row = by_columns ? 1 : tile.cols.extent;
  const bool may_stop = plan.loop.may_stop_early && !by_columns;
  Index at = begin;
  for (; at < end; at += by_columns ? frame.height : frame.height * frame.width) {
    if (may_stop && is_decided(frame, at - begin)) break;
    // Tiles then start small, and grow.
    const Index left = may_stop ? std::min(end - at, std::max(3 * (at - begin), 4 * kReduceChunk)) : end - at;
    const Index col = at % terms_in_row;
    const Index row = at / terms_in_row % tile.rows.extent;
    Index indices[kMaxRank];
    plan.reduction.axes.unravel(at / terms_in_row / tile.rows.extent, indices);
    const Index width = by_columns ? frame.width : std::min({tile.width, terms_in_row - col, left});
    const bool has_whole_rows = by_columns || width == terms_in_row;
    frame.set_size(has_whole_rows ? std::min({tile.height, tile.rows.extent - row, left / terms_in_row}) : 1,
                   width);
    for (int k = 0; k < plan.nest.count(); ++k) {
      Frame::Addresses& of = frame.addresses[k];
      of.tile = of.unit + plan.reduction.axes.offset(indices, k) + row * tile.rows.strides[k] +
                col * tile.cols.strides[k];
    }
    if (plan.prefetch.by == Prefetcher::executor) {
      const bool is_whole = frame.height == plan.reduction.length && plan.grid.axes.rank() > 0;
      const Axis step =
          is_whole ? Axis{1, plan.grid.axes.back().strides} : Axis{frame.height, tile.rows.strides};
      aim_prefetcher(frame, indices,
                     [&](int k) { return frame.addresses[k].tile + step.extent * step.strides[k]; });
    }
    feed_tile(frame, at - begin);
  }
  if (plan.non_temporal) finish_non_temporal_stores();
  collapse_stacks(frame, at - begin);
}

}  // namespace xrt
