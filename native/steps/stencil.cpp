// Depthwise convolution or pooling, with its epilogue. Axes (image, spatial axes..., channel); operands: the
// epilogue's, then the input, and for a convolution its weights as (tap, channel).
#include "kernels/stencil.h"

#include "convolution/patches.h"
#include "convolution/pixels.h"
#include "matmul/epilogue.h"

namespace xrt {
namespace {

class StencilStep final : public Step {
 public:
  StencilStep(const Record& record, const Linker& linker) : StencilStep(record, record["options"], linker) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const int input = epilogue_.operands();
    const Index* registers = self.registers;
    const Windows windows = windows_.bind(registers, nest.data(input));
    const Pixels pixels(nest);
    const Index height = pixels.rows().extent;
    if (windows.pixels() == 0 || windows.channels == 0) return;

    const Index pitch = round_up(windows.channels * windows.item, backend_.vector_bytes);
    const Index block_rows = rows_of_block(pitch, windows.taps());
    const Index blocks = ceil_div(height, block_rows);
    const Block weights{nest.count() > input + 1 ? nest.data(input + 1) : nullptr, registers[weight_pitch_],
                        0};
    const double per_vector = 0.25 * static_cast<double>(windows.taps()) + 0.5;
    const double per_pixel = per_vector * static_cast<double>(pitch) / backend_.vector_bytes +
                             epilogue_.nanoseconds() * static_cast<double>(windows.channels);
    const auto run_blocks = [&](Worker& worker, Index begin, Index end) {
      Patches::fill_padding(windows, padding_, worker.windows);
      const Block results{worker.sums.reserve(block_rows * pitch), pitch, windows.item};
      for (Index task = begin; task < end; ++task) {
        const Index batch = task / blocks;
        const Index first = task % blocks * block_rows;
        const Index rows = std::min(block_rows, height - first);
        const Patches patches(windows, batch * height + first, rows, backend_, worker.windows);
        kernel_(
            {results, patches.locate(0, windows.taps()), weights, windows.taps(), rows, windows.channels});
        epilogue_.run(worker, registers, results, rows, windows.channels, pixels.view(batch, first, 0));
      }
    };
    self.share_step(pixels.batches() * blocks, per_pixel * static_cast<double>(windows.pixels()), run_blocks);
  }

 private:
  StencilStep(const Record& record, const Record& options, const Linker& linker)
      : Step(record, linker),
        backend_(linker.backend),
        epilogue_(options, backend_),
        windows_(options["windows"]),
        kernel_(backend_.kernel<StencilKernel>(options["kernel"].text(),
                                               options["windows"]["dtype"].as<DType>())),
        weight_pitch_(options["weight_pitch"].as<Reg>()),
        padding_(options["padding"].as_double()) {}

  // The block's results and pointers should still be in the first-level cache when they are read.
  static Index rows_of_block(Index pitch, Index taps) {
    constexpr Index kGrain = 6;
    const Index fitting = this_cpu.l1_bytes / 2 / (pitch + taps * Index{sizeof(void*)});
    return std::max(fitting / kGrain, Index{2}) * kGrain;
  }

  const Backend& backend_;
  Epilogue epilogue_;
  WindowRegisters windows_;
  StencilKernel kernel_;
  Reg weight_pitch_;
  double padding_;
};

const StepKind<StencilStep> kind("stencil");

}  // namespace
}  // namespace xrt
