// A kernel that walks one axis in order. Axes (..., along); operands in, out.
#include "runtime/call/execution.h"
#include "tiling/planning.h"

namespace xrt {
namespace {

class AlongAxisStep final : public Step {
 public:
  AlongAxisStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        kernel_(linker.backend.kernel<AxisKernel>(record["options"]["function"].text(),
                                                  record["options"]["dtype"].as<DType>())) {}
  void run(Worker& self) const override;

 private:
  AxisKernel kernel_;
};

void AlongAxisStep::run(Worker& self) const {
  const LoopNest& nest = self.bind(*this);
  constexpr Index kColumns = 384;
  const Axis along = nest.axis(nest.rank() - 1);
  Axes outer = nest.axes(0, nest.rank() - 1);
  outer.follow(0);
  const int across = choose_long_axis(outer, along.extent, kFewestInColumns);
  const Axis cols = across < 0 ? nest.unit_axis() : outer.take(across);
  const Index elements = outer.size() * cols.extent * along.extent;
  if (outer.size() == 0 || cols.extent == 0) return;
  const Index block = std::abs(cols.strides[0]) < std::abs(along.strides[0])
                          ? kColumns
                          : std::clamp<Index>(4096 / std::max<Index>(along.extent, 1) / 3 * 3, 3, kColumns);
  const Index blocks = ceil_div(cols.extent, block);
  self.share_step(outer.size() * blocks, 0.15 * static_cast<double>(elements),
                  [&](Worker&, Index begin, Index end) {
                    for (Index task = begin; task < end; ++task) {
                      Index indices[kMaxRank];
                      outer.unravel(task / blocks, indices);
                      const Index first = task % blocks * block;
                      const auto view = [&](int k) -> Block {
                        return {nest.data(k) + outer.offset(indices, k) + first * cols.strides[k],
                                along.strides[k], cols.strides[k]};
                      };
                      kernel_(view(1), view(0), along.extent, std::min(block, cols.extent - first));
                    }
                  });
}

const StepKind<AlongAxisStep> kind("along_axis");

}  // namespace
}  // namespace xrt
