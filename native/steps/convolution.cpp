// A dense or grouped convolution, with its epilogue: for each group, a matmul of the input's patches by the
// weights.
//
// Axes (image, spatial axes..., channel). Operands: the epilogue's; any zero points; the input; the weights
// as (group, K, channel), where K runs over taps and then channels; and perhaps the weights in Winograd's
// form.
#include "convolution/patches.h"
#include "convolution/pixels.h"
#include "convolution/winograd.h"

namespace xrt {
namespace {

class ConvolutionStep final : public Step {
 public:
  ConvolutionStep(const Record& record, const Linker& linker)
      : ConvolutionStep(record, record["options"], linker) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const int input = epilogue_.operands() + zero_points_;
    const Windows windows = windows_.bind(self.registers, nest.data(input), self.band);
    const Index outputs = nest.axis(nest.rank() - 1).extent;
    if (windows.pixels() == 0 || outputs == 0) return;
    if (nest.count() > input + 2 && gains_from_winograd(windows.axes[1].count, windows.axes[2].count)) {
      const bool uses_post_ops = epilogue_.suits_repeated_post_ops(nest, nest.axis(2), nest.axis(3));
      return run_winograd({winograd_, backend_, driver_, epilogue_, uses_post_ops, nest, self.registers,
                           windows, nest.data(input + 1), nest.data(input + 2)},
                          self);
    }
    run_directly(self, nest, windows, outputs / groups_);
  }

 private:
  ConvolutionStep(const Record& record, const Record& options, const Linker& linker)
      : Step(record, linker),
        backend_(linker.backend),
        driver_(backend_, link_types(options["types"])),
        epilogue_(options, backend_),
        windows_(options["windows"]),
        zero_points_(options["zero_points"].as<int>()),
        groups_(options["groups"].as<Index>()),
        weight_bytes_(options["weight_bytes"].as<Index>()),
        weight_strides_(options["weight_strides"].as_list<Reg>()),
        winograd_{{static_cast<float>(options["near_point"].as_double()),
                   static_cast<float>(options["far_point"].as_double())},
                  backend_.kernel<WinogradInput>("winograd input", DType::float32),
                  backend_.kernel<WinogradOutput>("winograd output", DType::float32)} {}

  void run_directly(Worker& self, const LoopNest& nest, const Windows& windows, Index n) const {
    const Index* registers = self.registers;
    const Pixels pixels(nest);
    const Index m = pixels.rows().extent;
    const Index k = windows.taps() * windows.channels;
    const Index batches = pixels.batches() * groups_;
    const MatmulProblem problem{m,
                                n,
                                k,
                                batches,
                                {windows.item, windows.item, k, windows.item, true},
                                weight_bytes_,
                                epilogue_.nanoseconds(),
                                epilogue_.suits_post_ops(pixels.rows(), pixels.cols()),
                                epilogue_.suits_leading_ops(pixels.rows(), pixels.cols())};
    MatmulPlan plan = plan_matmul(problem, driver_.kernel(), this_cpu, self.team);
    plan.method.prefetches_a = false;
    std::byte* weights = nest.data(epilogue_.operands() + zero_points_ + 1);
    if (weight_bytes_ == 0) weights = pack(self, weights, k, n);

    const auto run_blocks = [&](Worker& worker, Index begin, Index end) {
      if (zero_points_ == 0) Patches::fill_padding(windows, 0, worker.windows);
      for (Index task = begin; task < end; ++task) {
        const BlockPosition at = plan.position(task);
        const Index batch = at.batch / groups_;
        const Index group = at.batch % groups_;
        Windows of_group = windows;
        of_group.data += group * windows.channels * windows.channel_pitch;
        const Patches patches(of_group, batch * m + at.first_row, at.rows, backend_, worker.windows);
        const auto view = pixels.view(batch, at.first_row, group * n + at.first_col);
        const ZeroPoints zeros = epilogue_.zero_points(zero_points_, view);
        // A block lies within one image, if images differ in their zero points.
        if (zero_points_ > 0)
          Patches::fill_padding(windows, *reinterpret_cast<const std::int32_t*>(zeros.a.data),
                                worker.windows);
        const MatrixB b =
            MatrixB::packed(weights + group * driver_.kernel().packed_bytes(k, n), k, n, at.first_col);
        epilogue_.multiply(driver_, plan, at, MatrixA::from(patches, k), b, zeros, worker, registers, view);
      }
    };
    const double nanoseconds = plan.nanoseconds * static_cast<double>(batches);
    weight_bytes_ == 0 ? self.share(batches * plan.blocks(), nanoseconds, run_blocks)
                       : self.share_step(batches * plan.blocks(), nanoseconds, run_blocks);
  }

  // Weights that are not constant are packed on each call.
  std::byte* pack(Worker& self, std::byte* weights, Index k, Index n) const {
    const Index bytes = driver_.kernel().packed_bytes(k, n);
    const Index pieces = driver_.pieces(k, n);
    const auto stride = [&, registers = self.registers](int axis) {
      return registers[weight_strides_[axis]];
    };
    std::byte* packed = self.execution.shared.reserve(groups_ * bytes);
    self.share(groups_ * pieces, kPackingNanosecondsPerByte * static_cast<double>(groups_ * bytes),
               [&](Worker&, Index begin, Index end) {
                 for (Index task = begin; task < end; ++task) {
                   const Index group = task / pieces;
                   driver_.pack(packed + group * bytes, {weights + group * stride(0), stride(1), stride(2)},
                                k, n, task % pieces, task % pieces + 1);
                 }
               });
    return packed;
  }

  const Backend& backend_;
  MatmulDriver driver_;
  Epilogue epilogue_;
  WindowRegisters windows_;
  int zero_points_;
  Index groups_;
  Index weight_bytes_;  // of all the program's packed matrices, if these weights are among them; else 0
  std::vector<Reg> weight_strides_;
  WinogradKernels winograd_;
};

const StepKind<ConvolutionStep> kind("convolution");

}  // namespace
}  // namespace xrt
