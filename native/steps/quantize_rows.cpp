// Rounds rows of floats to bytes. Axes (..., columns); operands levels, scales, zero points, in.
#include "kernels/reductions/quantize_rows.h"

#include "runtime/call/execution.h"

namespace xrt {
namespace {

class QuantizeRowsStep final : public Step {
 public:
  QuantizeRowsStep(const Record& record, const Linker& linker)
      : Step(record, linker), kernel_(linker.backend.kernel<QuantizeRows>("quantize_rows", DType::float32)) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const Index cols = nest.axis(nest.rank() - 1).extent;
    Axes outer = nest.axes(0, nest.rank() - 1);
    const Axis rows = outer.pop(nest.unit_axis());
    const Index count = outer.size() * rows.extent;
    const double nanoseconds = static_cast<double>(count) * (10 + 0.06 * static_cast<double>(cols));
    self.share_step(count, nanoseconds, [&](Worker&, Index begin, Index end) {
      while (begin < end) {
        Index indices[kMaxRank];
        outer.unravel(begin / rows.extent, indices);
        const Index first = begin % rows.extent;
        const Index height = std::min(end - begin, rows.extent - first);
        const auto view = [&](int k) -> Block {
          return {nest.data(k) + outer.offset(indices, k) + first * rows.strides[k], rows.strides[k], 0};
        };
        kernel_(view(0), view(1), view(2), view(3), height, cols);
        begin += height;
      }
    });
  }

 private:
  QuantizeRows kernel_;
};

const StepKind<QuantizeRowsStep> kind("quantize_rows");

}  // namespace
}  // namespace xrt
