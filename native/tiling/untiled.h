// The short path. A small loop of chains and casts on evenly spaced elements runs without a plan, since
// planning would take longer than its arithmetic. So does a small copy of one or two axes, and a reduction of
// one short row. It reads its extents and strides straight from the registers.
#pragma once

#include "runtime/program/step.h"
#include "runtime/threads/team.h"
#include "tiling/budgets.h"
#include "tiling/executor.h"

namespace xrt {

// The most elements for which the loop may take the short path.
inline Index untiled_limit(const Loop& loop, std::size_t rank, const CpuInfo& cpu) {
  const bool reduces_one_row = rank == 1 && loop.row_axes != 0;
  const auto needs_no_tile = [&](const Stage& stage) {
    return stage.kind == StageKind::chain || stage.kind == StageKind::cast ||
           (stage.kind == StageKind::reduce && reduces_one_row);
  };
  if (loop.stages.empty() ? rank > 2 : !std::ranges::all_of(loop.stages, needs_no_tile)) return 0;
  return std::min(static_cast<Index>(kNanosecondsPerThread / loop.nanoseconds),
                  Budgets(cpu).tile() / loop.widest);
}

inline Index count_elements(const Step& step, const Index* registers) {
  Index count = 1;
  for (const Reg dim : step.shape) count *= registers[dim];
  return count;
}

inline bool needs_buffer(const OperandSpec& spec, Index stride) {
  return stride != spec.item && !(stride == 0 && spec.may_splat);
}

// Calls `visit(operand, stride, is_buffered)` for each operand in memory. Stops and returns false at the
// first that rules out the short path.
bool visit_untiled_operands(const Step& step, const Loop& loop, const Index* registers, auto visit) {
  const std::vector<Reg>& shape = step.shape;
  for (std::size_t k = 0; k < step.accesses.size(); ++k) {
    const OperandSpec& spec = loop.operands[k];
    const std::vector<Reg>& strides = step.accesses[k].strides;
    const Index stride = shape.empty() || spec.per_row ? spec.item : registers[strides.back()];
    Index expected = stride;
    for (std::size_t axis = shape.size(); axis-- > 0 && !spec.per_row && !loop.stages.empty();
         expected *= registers[shape[axis]]) {
      if (registers[strides[axis]] != expected) return false;
    }
    const bool is_buffered = !loop.stages.empty() && needs_buffer(spec, stride);
    if (is_buffered && spec.role != Role::load) return false;
    visit(k, stride, is_buffered);
  }
  return true;
}

// After `Frame::open_untiled`. Only a load can be buffered.
[[gnu::always_inline]] inline void bind_untiled(Frame& frame, const Loop& loop, std::size_t k,
                                                const Block& row, Index count, bool is_buffered) {
  Operand& operand = frame.operands[k];
  if (is_buffered) {
    const int item = loop.operands[k].item;
    loop.backend->copier(item).copy({operand.data, 0, item}, row, 1, count);
  } else if (row.col == 0) {
    operand = {row.data, Mode::scalar};
  } else {
    operand.data = row.data;
  }
}

[[gnu::always_inline]] inline void run_untiled_stages(Frame& frame, const Loop& loop, Index count) {
  const Operand* operands = frame.operands.data();
  for (const Stage& stage : loop.stages) {
    const Index length = stage.per_row && stage.kind != StageKind::reduce ? 1 : count;
    if (stage.kind == StageKind::chain) {
      run_chain_on(frame, stage, length * stage.item);
    } else if (stage.kind == StageKind::cast) {
      stage.cast(operands[stage.writes[0]].data, operands[stage.reads[0]].data, length);
    } else {
      const Operand& b = operands[stage.reads.back()];
      const bool is_scalar = b.mode == Mode::scalar;
      const ReduceInput terms{{operands[stage.reads[0]].data, 0, stage.item},
                              {b.data, 0, is_scalar ? 0 : stage.item}};
      stage.reducer[is_scalar ? 1 : 0].rows(operands[stage.writes[0]].data, terms, 1, length);
    }
  }
}

}  // namespace xrt
