// A fused loop. Its axes are the loop's, and its accesses are the loop's operands in memory.
#include <cstring>

#include "runtime/execution.h"

namespace xrt {
namespace {

// Few, long reductions are cut into parts. A part is a power of two of chunks, so joining the
// parts pairwise gives the bits that one thread would.
void reduce_in_parts(Worker& self, const Tiling& tiling, Index part_length) {
  const Index units = tiling.outer.size();
  const Index parts = ceil_div(tiling.length, part_length);
  const Index widest =
      kReduceLanes * (tiling.order == Order::by_columns ? tiling.tile_cols : 1) * tiling.loop->widest;
  const auto each_reduction = [&](auto body) {
    int reduction = 0;
    for (const Stage& stage : tiling.loop->stages) {
      if (stage.kind == StageKind::reduce) body(stage, reduction++);
    }
    return reduction;
  };
  std::byte* partials =
      self.execution.shared.reserve(each_reduction([](auto&&...) {}) * units * parts * widest);
  const auto partial = [&](int reduction, Index unit, Index part) {
    return partials + ((reduction * units + unit) * parts + part) * widest;
  };
  self.share(units * parts, tiling.nanoseconds, [&](Worker& worker, Index begin, Index end) {
    worker.cursor.open(tiling, self.registers);
    for (Index task = begin; task < end; ++task) {
      const Index unit = task % units;
      const Index part = task / units;
      const Index cols = worker.cursor.select(unit);
      worker.cursor.accumulate(part * part_length, std::min((part + 1) * part_length, tiling.length));
      each_reduction([&](const Stage& stage, int reduction) {
        std::memcpy(partial(reduction, unit, part), worker.cursor.stack(reduction),
                    kReduceLanes * cols * stage.item);
      });
    }
  });
  Cursor& cursor = self.cursor;
  cursor.open(tiling, self.registers);
  for (Index unit = 0; unit < units; ++unit) {
    const Index cols = cursor.select(unit);
    each_reduction([&](const Stage& stage, int reduction) {
      for (Index apart = 1; apart < parts; apart *= 2) {
        for (Index part = apart; part < parts; part += 2 * apart) {
          const Index lanes = std::min(kReduceLanes, tiling.length - part * part_length);
          stage.reducer->merge(partial(reduction, unit, part - apart), partial(reduction, unit, part),
                               lanes * cols);
        }
      }
      cursor.store_result(stage, partial(reduction, unit, 0));
    });
  }
}

class LoopStep final : public Step {
 public:
  LoopStep(const Record& record, const Linker& linker);
  void run(Worker& self) const override;

 private:
  bool run_if_plain(Worker& self) const;

  Loop loop_;
  Index plain_up_to_ = 0;
};

// A short call on evenly spaced elements needs no tiling, which would take longer than its arithmetic.
bool LoopStep::run_if_plain(Worker& self) const {
  Index count = 1;
  for (const Reg dim : shape) count *= self.registers[dim];
  if (count > plain_up_to_ || count == 0) return false;
  Operand* operands = self.cursor.open_plain(loop_, count);
  for (std::size_t k = 0; k < accesses.size(); ++k) {
    const OperandSpec& spec = loop_.operands[k];
    const Index step = shape.empty() ? spec.item : self.registers[accesses[k].strides.back()];
    Index expected = step;
    for (std::size_t axis = shape.size(); axis-- > 0; expected *= self.registers[shape[axis]]) {
      if (self.registers[accesses[k].strides[axis]] != expected) return false;
    }
    if (step == spec.item || (step == 0 && spec.may_splat)) {
      operands[k] = {self.address(accesses[k]), step == 0 ? kScalar : kStream};
    } else if (spec.role == Role::load) {
      loop_.backend->copier(spec.item).copy({operands[k].data, 0, spec.item},
                                            {self.address(accesses[k]), 0, step}, 1, count);
    } else {
      return false;
    }
  }
  self.cursor.run_plain(loop_, count);
  return true;
}

LoopStep::LoopStep(const Record& record, const Linker& linker)
    : Step(record, linker), loop_(link_loop(record["options"], linker.backend)) {
  const auto is_plain = [](const Stage& stage) {
    return stage.kind == StageKind::chain || stage.kind == StageKind::cast;
  };
  if (loop_.stages.empty() || !std::ranges::all_of(loop_.stages, is_plain)) return;
  plain_up_to_ =
      std::min(static_cast<Index>(kNanosecondsPerThread / loop_.nanoseconds), kTileBytes / loop_.widest);
}

void LoopStep::run(Worker& self) const {
  if (run_if_plain(self)) return;
  const LoopNest& nest = self.bind(*this);
  Tiling& tiling = self.tiling;
  if (!tiling.plan(loop_, nest, self.team, false)) return;
  const Index units = tiling.outer.size();
  if (tiling.order != Order::tiles) {
    // Enough parts to keep the threads busy, and to notice an interrupt.
    const auto wanted =
        static_cast<Index>(std::clamp(tiling.nanoseconds / 5e6, 4.0 * (tiling.threads - 1), 4096.0));
    const auto chunks =
        static_cast<std::uint64_t>(tiling.length / kReduceChunk * units / std::max<Index>(wanted, 1));
    const Index part_length =
        kReduceChunk *
        static_cast<Index>(std::bit_floor(chunks | (tiling.order == Order::long_rows ? 4 : 1)));
    const bool is_even = units % tiling.threads == 0 && tiling.nanoseconds < kLongJob;
    if (units < wanted && !is_even && part_length < tiling.length)
      return reduce_in_parts(self, tiling, part_length);
  }
  Cursor& cursor = self.cursor;
  cursor.open(tiling, self.registers);
  self.share_step(units, tiling.nanoseconds, [&](Worker&, Index begin, Index end) {
    if (tiling.order == Order::tiles) return cursor.run_tiles(begin, end);
    for (Index unit = begin; unit < end; ++unit) {
      cursor.select(unit);
      cursor.accumulate(0, tiling.length);
      int reduction = 0;
      for (const Stage& stage : loop_.stages) {
        if (stage.kind == StageKind::reduce) cursor.store_result(stage, cursor.stack(reduction++));
      }
    }
  });
}

const StepKind<LoopStep> kind("loop");

}  // namespace
}  // namespace xrt
