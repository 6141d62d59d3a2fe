// A fused loop. Its axes are the loop's, and its accesses are the loop's operands in memory. Each call plans
// it, and shares the plan's grid among threads.
#include <cstring>

#include "runtime/call/execution.h"
#include "tiling/untiled.h"

namespace xrt {
namespace {

// Threads each reduce parts of the terms to partial results. The caller then joins those pairwise.
void reduce_in_parts(Worker& self, const Plan& plan) {
  const Index units = plan.grid.axes.size();
  const Index parts = plan.parts();
  const Index length = plan.reduction.length;
  const Index part_length = plan.reduction.part_length;
  const Index partial_bytes =
      kReduceLanes * count_results(plan.method, plan.tile.height, plan.tile.width) * plan.loop.widest;
  const Index reduction_bytes = units * parts * partial_bytes;
  std::byte* partials = self.execution.shared.reserve(plan.loop.reductions * reduction_bytes);
  const auto partial = [&](int reduction, Index unit, Index part) {
    return partials + reduction * reduction_bytes + (unit * parts + part) * partial_bytes;
  };
  self.share(units * parts, plan.nanoseconds, [&](Worker& worker, Index begin, Index end) {
    Frame& frame = worker.frame;
    frame.open(plan, self.registers);
    for (Index task = begin; task < end; ++task) {
      const Index unit = task % units;
      const Index part = task / units;
      select_unit(frame, unit);
      accumulate(frame, part * part_length, std::min((part + 1) * part_length, length));
      for_each_reduction(plan.loop, [&](const Stage& stage, int reduction) {
        std::memcpy(partial(reduction, unit, part), frame.stack(reduction),
                    kReduceLanes * frame.results * stage.item);
      });
    }
  });
  Frame& frame = self.frame;
  frame.open(plan, self.registers);
  for (Index unit = 0; unit < units; ++unit) {
    select_unit(frame, unit);
    for_each_reduction(plan.loop, [&](const Stage& stage, int reduction) {
      for (Index apart = 1; apart < parts; apart *= 2) {
        for (Index part = apart; part < parts; part += 2 * apart) {
          const Index lanes = partial_lanes(frame, stage, length - part * part_length);
          stage.reducer->merge(partial(reduction, unit, part - apart), partial(reduction, unit, part),
                               lanes * frame.results);
        }
      }
    });
    finish_unit(frame, partial(0, unit, 0), reduction_bytes);
  }
}

class LoopStep final : public Step {
 public:
  LoopStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        loop_(link_loop(record["options"], linker.backend)),
        untiled_limit_(untiled_limit(loop_, shape.size(), this_cpu)) {}

  void run(Worker& self) const override {
    if (!run_if_untiled(self)) run_tiled(self);
  }
  [[nodiscard]] const Loop* loop() const override { return &loop_; }

 private:
  bool run_if_untiled(Worker& self) const;
  void copy_untiled(const Worker& self, Index count) const;
  void run_tiled(Worker& self) const;

  Loop loop_;
  Index untiled_limit_;
};

bool LoopStep::run_if_untiled(Worker& self) const {
  const Index count = count_elements(*this, self.registers);
  if (count > untiled_limit_ || count == 0) return false;
  if (loop_.stages.empty()) return copy_untiled(self, count), true;
  Frame& frame = self.frame;
  frame.open_untiled(loop_, count);
  const auto bind = [&](std::size_t k, Index stride, bool is_buffered) {
    bind_untiled(frame, loop_, k, {self.address(accesses[k]), 0, stride}, count, is_buffered);
  };
  if (!visit_untiled_operands(*this, loop_, self.registers, bind)) return false;
  run_untiled_stages(frame, loop_, count);
  return true;
}

void LoopStep::copy_untiled(const Worker& self, Index count) const {
  const Index* registers = self.registers;
  const auto block = [&](const Access& access) {
    const std::vector<Reg>& strides = access.strides;
    return Block{self.address(access), strides.size() == 2 ? registers[strides[0]] : 0,
                 strides.empty() ? loop_.widest : registers[strides.back()]};
  };
  const Block from = block(accesses[0]);
  const Block to = block(accesses[1]);
  const Index cols = shape.empty() ? 1 : registers[shape.back()];
  const bool is_one_row = shape.size() < 2 || (from.row == cols * from.col && to.row == cols * to.col);
  loop_.backend->copier(loop_.widest)
      .copy(to, from, is_one_row ? 1 : registers[shape[0]], is_one_row ? count : cols);
}

[[gnu::noinline]] void LoopStep::run_tiled(Worker& self) const {
  const LoopNest& nest = self.bind(*this);
  if (is_empty(loop_, nest)) return;
  const Plan plan = plan_loop(loop_, nest, this_cpu, self.team, false, self.plan_memory);
  if (plan.has_parts()) return reduce_in_parts(self, plan);
  Frame& frame = self.frame;
  frame.open(plan, self.registers);
  self.share_step(plan.grid.axes.size(), plan.nanoseconds,
                  [&](Worker&, Index begin, Index end) { run_units(frame, begin, end); });
}

const StepKind<LoopStep> kind("loop");

}  // namespace
}  // namespace xrt
