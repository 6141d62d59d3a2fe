// Runs a tile: fills the buffers of its loads, runs each stage, and drains the buffers of its stores.
//
// A reduction that spans tiles does this in two phases. Each tile is fed through the stages that work on
// terms. Then the stages that work on results (those that are `per_row`) run once.
#include <cstring>

#include "runtime/program/step.h"
#include "tiling/executor.h"

namespace xrt {
namespace {

enum class Phase : std::uint8_t { terms, results, both };

template <Phase kPhase>
bool belongs(bool per_row) {
  return kPhase == Phase::both || per_row == (kPhase == Phase::results);
}

template <Phase kPhase>
void load_operands(Frame& frame) {
  const Plan& plan = *frame.plan;
  for (int k = 0; k < plan.nest.count(); ++k) {
    const OperandSpec& spec = plan.loop.operands[k];
    if (!belongs<kPhase>(spec.per_row)) continue;
    if (!plan.operands[k].is_buffered()) {
      frame.operands[k].data = frame.addresses[k].tile;
    } else if (spec.role == Role::load) {
      fill_buffer(frame, k);
    }
  }
}

template <Phase kPhase>
void store_operands(Frame& frame) {
  const Plan& plan = *frame.plan;
  for (int k = 0; k < plan.nest.count(); ++k) {
    const OperandSpec& spec = plan.loop.operands[k];
    if (plan.operands[k].is_buffered() && spec.role == Role::store && belongs<kPhase>(spec.per_row))
      drain_buffer(frame, k);
  }
}

void run_cast(const Frame& frame, const Stage& stage) {
  const Block from = frame.seen(stage.reads[0], stage.source_item);
  const Block to = frame.seen(stage.writes[0], stage.item);
  const Index length = frame.row_length;
  if (stage.per_row) return stage.cast(to.data, from.data, frame.results);
  if (from.row == length * from.col && to.row == length * to.col)
    return stage.cast(to.data, from.data, frame.height * length);
  for (Index r = 0; r < frame.height; ++r) stage.cast(to.data + r * to.row, from.data + r * from.row, length);
}

void run_row_kernel(const Frame& frame, const Stage& stage) {
  const auto block = [&](int operand) { return operand < 0 ? Block{} : frame.seen(operand, stage.item); };
  RowJob job = stage.row_job;
  job.out = block(stage.writes[0]);
  job.in = block(stage.reads[0]);
  job.addend = block(stage.addend);
  job.gain = block(stage.gain);
  job.bias = block(stage.bias);
  job.rows = frame.height;
  job.length = frame.row_length;
  job.scratch = frame.spare();
  job.prefetch_distance = frame.plan->prefetch.distance;
  job.non_temporal = frame.operands[stage.writes[0]].mode == Mode::non_temporal;
  const FloatKernels& kernels = frame.backend->for_floats(stage.item);
  (stage.kind == StageKind::softmax ? kernels.softmax : kernels.normalize)(job);
}

void run_broadcast(Frame& frame, const Stage& stage) {
  std::byte* values = frame.operands[stage.reads[0]].data;
  const int operand = stage.writes[0];
  if (!frame.plan->operands[operand].is_buffered()) {
    frame.operands[operand].data = values;
    return;
  }
  frame.backend->copier(stage.item)
      .copy(frame.seen(operand, stage.item), {values, stage.item, 0}, frame.height, frame.row_length);
}

// A short entry is two moves that may overlap, which take less than a call.
[[gnu::always_inline]] inline void copy_entry(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t kMove = 16;
  if (bytes < kMove || bytes > 2 * kMove) {
    std::memcpy(to, from, bytes);
  } else {
    std::memcpy(to, from, kMove);
    std::memcpy(to + bytes - kMove, from + bytes - kMove, kMove);
  }
}

// `table` and `index` are at the row's start. The table's indexed axis has `length` entries, `stride` apart.
template <class T>
void gather_row(T* out, Block table, Block index, Index cols, Index length, Index stride, int fault) {
  const auto* indices = reinterpret_cast<const Index*>(index.data);
  if (index.col == 0 && table.col == sizeof(T) && cols >= 4) {
    copy_entry(reinterpret_cast<std::byte*>(out),
               table.data + checked_index(*indices, length, fault) * stride, cols * sizeof(T));
  } else if (index.col == sizeof(Index) && table.col == 0 && stride == sizeof(T)) {
    const auto* entries = reinterpret_cast<const T*>(table.data);
    for (Index c = 0; c < cols; ++c) out[c] = entries[checked_index(indices[c], length, fault)];
  } else {
    for (Index c = 0; c < cols; ++c) {
      const Index wanted = *reinterpret_cast<const Index*>(index.data + c * index.col);
      out[c] = *reinterpret_cast<const T*>(table.data + c * table.col +
                                           checked_index(wanted, length, fault) * stride);
    }
  }
}

template <class T>
void run_gather(const Frame& frame, const Stage& stage) {
  const Index length = frame.registers[stage.length];
  const Index stride = frame.registers[stage.stride];
  const Block tile = frame.seen(stage.writes[0], stage.item);
  const Index cols = frame.width;
  for (Index s = 0; s < frame.plan->tile.segments; ++s) {
    Block table = frame.in_memory(stage.reads[0], s);
    Block index = frame.in_memory(stage.reads[1], s);
    for (Index r = 0; r < frame.height; ++r, table.data += table.row, index.data += index.row)
      gather_row(reinterpret_cast<T*>(tile.data + r * tile.row) + s * cols, table, index, cols, length,
                 stride, stage.fault);
  }
}

// The operand has strides of one byte from a made-up origin, so its addresses are its values.
void run_iota(const Frame& frame, const Stage& stage) {
  const Block tile = frame.seen(stage.writes[0], stage.item);
  const Index cols = frame.width;
  for (Index s = 0; s < frame.plan->tile.segments; ++s) {
    const Block counter = frame.in_memory(stage.reads[0], s);
    for (Index r = 0; r < frame.height; ++r) {
      Index* out = reinterpret_cast<Index*>(tile.data + r * tile.row) + s * cols;
      Index value = reinterpret_cast<std::intptr_t>(counter.data) - Access::kCounterOrigin + r * counter.row;
      for (Index c = 0; c < cols; ++c, value += counter.col) out[c] = value;
    }
  }
}

void run_stage(Frame& frame, const Stage& stage) {
  switch (stage.kind) {
    case StageKind::chain:
      return run_chain(frame, stage);
    case StageKind::cast:
      return run_cast(frame, stage);
    case StageKind::reduce:
      return reduce_tile(frame, stage);
    case StageKind::softmax:
    case StageKind::normalize:
      return run_row_kernel(frame, stage);
    case StageKind::broadcast:
      return run_broadcast(frame, stage);
    case StageKind::gather:
      return for_each_type(Unsigned{}, [&]<class T>() {
        if (stage.item == sizeof(T)) run_gather<T>(frame, stage);
      });
    case StageKind::iota:
      return run_iota(frame, stage);
  }
}

}  // namespace

void run_tile(Frame& frame) {
  const std::vector<Stage>& stages = frame.plan->loop.stages;
  if (stages.empty()) return copy_tile(frame);
  load_operands<Phase::both>(frame);
  for (const Stage& stage : stages) run_stage(frame, stage);
  store_operands<Phase::both>(frame);
}

void feed_tile(Frame& frame, Index position) {
  load_operands<Phase::terms>(frame);
  int reduction = 0;
  for (const Stage& stage : frame.plan->loop.stages) {
    if (stage.kind == StageKind::reduce) {
      feed_reduction(frame, stage, frame.stack(reduction++), position);
    } else if (!stage.per_row) {
      run_stage(frame, stage);
    }
  }
  store_operands<Phase::terms>(frame);
}

void finish_unit(Frame& frame, std::byte* partials, Index apart) {
  const Plan& plan = *frame.plan;
  for (int k = 0; k < plan.nest.count(); ++k) frame.addresses[k].tile = frame.addresses[k].unit;
  load_operands<Phase::results>(frame);
  for (const Stage& stage : plan.loop.stages) {
    if (stage.kind == StageKind::reduce) {
      const Index lanes = partial_lanes(frame, stage, plan.reduction.length);
      stage.reducer->fold(frame.operands[stage.writes[0]].data, partials, lanes, frame.results);
      partials += apart;
    } else if (stage.per_row) {
      run_stage(frame, stage);
    }
  }
  store_operands<Phase::results>(frame);
}

}  // namespace xrt
