// Depthwise convolution or pooling with channels last, and its epilogue. Axes (image, spatial axes...,
// channel); operands: the epilogue's, then the input, and for a convolution its weights as (tap, channel).
// In small groups, those hold the taps of each round that `kernels/convolution/stencil.h` describes.
#include "convolution/patches.h"
#include "convolution/pixels.h"
#include "convolution/stencil_plan.h"
#include "matmul/epilogue.h"

namespace xrt {
namespace {

// Windows of one pixel in width: one for each pixel of a line, padding included.
Windows pixels_of_lines(Windows windows) {
  WindowAxis& width = windows.axes[2];
  width.count = (width.count - 1) * width.stride + width.kernel;
  width.kernel = width.stride = 1;
  return windows;
}

class StencilStep final : public Step {
 public:
  StencilStep(const Record& record, const Linker& linker) : StencilStep(record, record["options"], linker) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const int input = epilogue_.operands();
    const Index* registers = self.registers;
    const Windows windows = windows_.bind(registers, nest.data(input), self.band);
    if (windows.pixels() == 0 || windows.channels == 0) return;
    const Pixels pixels(nest);
    const Index height = pixels.rows().extent;
    const Block weights{nest.count() > input + 1 ? nest.data(input + 1) : nullptr, registers[weight_pitch_],
                        0};
    const bool uses_post_ops = epilogue_.suits_repeated_post_ops(nest, pixels.rows(), pixels.cols());
    const bool uses_leading_ops = epilogue_.suits_leading_ops(pixels.rows(), pixels.cols());
    const StencilPlan plan =
        plan_stencil({windows, pixels.batches(), height, backend_.vector_bytes, weights.data != nullptr,
                      rounds_, uses_post_ops ? 0 : epilogue_.nanoseconds()},
                     this_cpu, self.team);

    const auto run_blocks = [&](Worker& worker, Index begin, Index end) {
      Patches::fill_padding(windows, padding_, worker.windows);
      for (Index task = begin; task < end; ++task) {
        const Index block = task / plan.col_blocks;
        const Index batch = block / plan.row_blocks;
        const Index first = block % plan.row_blocks * plan.block_rows;
        const Index rows = std::min(plan.block_rows, height - first);
        const Index first_col = task % plan.col_blocks * plan.block_cols;
        Windows part = windows;
        part.data += first_col * windows.item;
        part.channels = (task + 1) % plan.col_blocks == 0 ? windows.channels - first_col : plan.block_cols;
        const auto view = pixels.view(batch, first, first_col);
        const Index pitch = round_up(part.channels * windows.item, backend_.vector_bytes);
        const Block sums{uses_post_ops ? nullptr : worker.sums.reserve(rows * pitch), pitch, windows.item};
        const PostOps ops = uses_post_ops      ? epilogue_.post_ops(view)
                            : uses_leading_ops ? epilogue_.leading_ops(sums, view)
                                               : PostOps::none(sums);
        const Block factors{weights.data + (weights.data != nullptr ? first_col * windows.item : 0),
                            weights.row, 0};
        compute({&ops, 0, plan.line, nullptr, 0, 0, factors, rows, part.channels, rounds_}, part,
                batch * height + first, worker.windows);
        if (uses_leading_ops) {
          epilogue_.run_rest(worker, registers, sums, rows, part.channels, view);
        } else if (!uses_post_ops) {
          epilogue_.run(worker, registers, sums, rows, part.channels, view);
        }
      }
    };
    self.share_step(pixels.batches() * plan.row_blocks * plan.col_blocks, plan.nanoseconds, run_blocks);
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
        rounds_(options["rounds"].as<Index>()),
        padding_(options["padding"].as_double()) {}

  // Fills in the job's lines, and runs it.
  void compute(StencilJob job, const Windows& windows, Index first_pixel, WindowScratch& scratch) const {
    const Line line = job.line;
    job.lines = windows.taps() / line.taps;
    if (line.taps == 1) {
      job.pointers = Patches(windows, first_pixel, job.rows, backend_, scratch).locate(0, job.lines);
      job.line_pitch = job.rows;
      return kernel_(job);
    }
    const Windows lines = pixels_of_lines(windows);
    const auto start_of = [&, width = windows.axes[2].count](Index pixel) {
      return pixel / width * lines.axes[2].count + pixel % width * line.stride;
    };
    job.line_pitch = start_of(first_pixel + job.rows - 1) + line.taps - start_of(first_pixel);
    const Patches patches(lines, start_of(first_pixel), job.line_pitch, backend_, scratch);
    const std::byte* const* table = patches.locate(0, job.lines);
    for (const Patches::Segment& segment : patches.segments()) {
      job.pointers = table + segment.row;
      job.rows = (segment.length - line.taps) / line.stride + 1;
      kernel_(job);
      job.first_row += job.rows;
    }
  }

  const Backend& backend_;
  Epilogue epilogue_;
  WindowRegisters windows_;
  StencilKernel kernel_;
  Reg weight_pitch_;
  Index rounds_;
  double padding_;
};

const StepKind<StencilStep> kind("stencil");

}  // namespace
}  // namespace xrt
