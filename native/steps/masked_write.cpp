// Writes the elements that a mask chooses. Any axes; operands target, values, mask.
#include "kernels/movement/masked_copy.h"
#include "runtime/call/execution.h"

namespace xrt {
namespace {

class MaskedWriteStep final : public Step {
 public:
  MaskedWriteStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        kernel_(linker.backend.kernel<MaskedCopy>("masked_copy", record["options"]["dtype"].as<DType>())) {}

  void run(Worker& self) const override {
    constexpr Index kTaskElements = 4096;
    constexpr double kNanosecondsPerElement = 0.4;
    const LoopNest& nest = self.bind(*this);
    Axes outer = nest.axes(0, nest.rank());
    const Index elements = outer.size();
    if (elements == 0) return;
    outer.follow(0);
    outer.merge();
    const Axis cols = outer.pop(nest.unit_axis());
    const Axis rows = outer.pop(nest.unit_axis());
    const Index task_rows = ceil_div(kTaskElements, cols.extent);
    const Index across = ceil_div(cols.extent, kTaskElements);
    const Index tasks = across * ceil_div(rows.extent, task_rows);
    const auto run_tasks = [&](Worker&, Index begin, Index end) {
      for (Index task = begin; task < end; ++task) {
        Index indices[kMaxRank];
        outer.unravel(task / tasks, indices);
        const Index row = task % tasks / across * task_rows;
        const Index col = task % across * kTaskElements;
        const auto block = [&](int k) -> Block {
          return {nest.data(k) + outer.offset(indices, k) + row * rows.strides[k] + col * cols.strides[k],
                  rows.strides[k], cols.strides[k]};
        };
        kernel_(block(0), block(1), block(2), std::min(task_rows, rows.extent - row),
                std::min(kTaskElements, cols.extent - col));
      }
    };
    self.share_step(outer.size() * tasks, kNanosecondsPerElement * static_cast<double>(elements), run_tasks);
  }

 private:
  MaskedCopy kernel_;
};

const StepKind<MaskedWriteStep> kind("masked_write");

}  // namespace
}  // namespace xrt
