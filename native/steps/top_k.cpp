// The places of each row's best elements. Axes (..., along); operands places, in.
#include "kernels/reductions/top_k.h"

#include <cstring>

#include "runtime/call/execution.h"

namespace xrt {
namespace {

class TopKStep final : public Step {
 public:
  TopKStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        kernel_(linker.backend.kernel<TopK>("top_k", record["options"]["dtype"].as<DType>())),
        k_(record["options"]["k"].as<Reg>()),
        largest_(record["options"]["largest"].as<bool>()) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const Axis along = nest.axis(nest.rank() - 1);
    const Axes rows = nest.axes(0, nest.rank() - 1);
    const Index k = self.registers[k_];
    if (k == 0) return;
    const double each = 0.05 * static_cast<double>(along.extent) + 60 * static_cast<double>(k);
    self.share_step(rows.size(), each * static_cast<double>(rows.size()),
                    [&](Worker& worker, Index begin, Index end) {
                      auto* const best = worker.sums.reserve<Candidate>(k);
                      for (Index row = begin; row < end; ++row) {
                        Index indices[kMaxRank];
                        rows.unravel(row, indices);
                        kernel_(best, k, nest.data(1) + rows.offset(indices, 1), along.extent, largest_);
                        std::byte* out = nest.data(0) + rows.offset(indices, 0);
                        for (Index i = 0; i < k; ++i, out += along.strides[0]) {
                          const auto place = static_cast<std::int64_t>(best[i]);
                          std::memcpy(out, &place, sizeof place);
                        }
                      }
                    });
  }

 private:
  TopK kernel_;
  Reg k_;
  bool largest_;
};

const StepKind<TopKStep> kind("top_k");

}  // namespace
}  // namespace xrt
