// A matmul and its epilogue, which is the elementwise loop that reads its result.
//
// The planner cuts the result into blocks, and threads share them out. The driver computes each block. If the
// epilogue is no more than post-ops, the kernel does it in registers; else it runs on the block while that is
// in cache.
//
// The epilogue may also read a twin: the product of the same a with a second packed matrix, as in a gated
// layer.
#include <optional>
#include <stdexcept>

#include "matmul/driver.h"
#include "matmul/epilogue.h"

namespace xrt {
namespace {

// Axes: (..., m, n), then those of K. Operands: the epilogue's, of which the first is the block of sums; any
// zero points; then a and b.
struct MatMulOptions {
  MatMulOptions(const Record& record, const Backend& backend)
      : driver(backend, link_types(record["types"])),
        epilogue(record, backend),
        k_axes(record["k_axes"].as<int>()),
        weight_bytes(record["weight_bytes"].as<Index>()),
        twin(record["twin"].as_or(-1)) {
    if (twin >= 0) twin_driver.emplace(backend, link_types(record["twin_types"]));
    if (k_axes < 1 || k_axes > KAxes::kMost) throw std::invalid_argument("a matmul has one to three K axes");
  }

  MatmulDriver driver;
  Epilogue epilogue;
  int k_axes;
  Index weight_bytes;  // of all the program's packed matrices, if b is one of them; else 0
  int twin;            // its position among the operands, where the step finds its b; or -1
  std::optional<MatmulDriver> twin_driver;
};

// The step, with the sizes and addresses of one call.
class BoundMatMul {
 public:
  BoundMatMul(const MatMulOptions& options, const LoopNest& nest, const Index* registers)
      : options_(options),
        nest_(nest),
        registers_(registers),
        a_(nest.count() - 2),
        b_(a_ + 1),
        n_(nest.axis(nest.rank() - options.k_axes - 1)),
        batches_(nest.axes(0, nest.rank() - options.k_axes - 1)),
        m_(take_rows()),
        k_(k_axes()),
        b_k_stride_(nest.axis(nest.rank() - 1).strides[b_]) {}

  void run(Worker& self) const {
    const Index batches = batches_.size();
    if (batches == 0 || m_.extent == 0 || n_.extent == 0) return;
    const MatmulPlan plan = plan_matmul(problem(batches), widest_kernel(), this_cpu, self.team);
    if (!plan.packs_b_once) {
      const bool is_stack = batches > 2 && is_one_panel(plan);
      return self.share_step(batches * plan.blocks(), plan.nanoseconds * static_cast<double>(batches),
                             [&](Worker& worker, Index begin, Index end) {
                               for (Index task = begin; task < end; ++task) {
                                 if (is_stack) task += run_stack(task, end - 1);
                                 run_block(worker, plan, task, nest_.data(b_));
                               }
                             });
    }
    for (Index batch = 0; batch < batches; ++batch) {
      std::byte* packed = pack_b(self, batch);
      self.share(plan.blocks(), plan.nanoseconds, [&](Worker& worker, Index begin, Index end) {
        for (Index task = begin; task < end; ++task)
          run_block(worker, plan, batch * plan.blocks() + task, packed);
      });
    }
  }

 private:
  // Any axis along which b stays the same can serve as the rows. The innermost is best, unless it is short.
  Axis take_rows() {
    constexpr Index kEnoughRows = 24;
    int best = -1;
    for (int i = batches_.rank() - 1; i >= 0; --i) {
      if (batches_[i].strides[b_] != 0) continue;
      if (best < 0 || (batches_[best].extent < kEnoughRows && batches_[i].extent > batches_[best].extent))
        best = i;
    }
    return best < 0 ? nest_.unit_axis() : batches_.take(best);
  }

  [[nodiscard]] KAxes k_axes() const {
    const int last = nest_.rank() - 1;
    KAxes axes(nest_.axis(last).extent, nest_.axis(last).strides[a_]);
    for (int i = last - 1; i > last - options_.k_axes; --i)
      axes.add_outer(nest_.axis(i).extent, nest_.axis(i).strides[a_]);
    return axes;
  }

  // Blocks must start at a panel of each.
  [[nodiscard]] const MatmulKernel& widest_kernel() const {
    const MatmulKernel& own = options_.driver.kernel();
    const std::optional<MatmulDriver>& twin = options_.twin_driver;
    return twin && twin->kernel().nr > own.nr ? twin->kernel() : own;
  }

  [[nodiscard]] MatmulProblem problem(Index batches) const {
    const OperandLayouts layouts{m_.strides[a_], k_.stride(), k_.run_length(), n_.strides[b_],
                                 options_.weight_bytes > 0};
    return {m_.extent,
            n_.extent,
            k_.size(),
            batches,
            layouts,
            options_.weight_bytes,
            options_.epilogue.nanoseconds(),
            options_.epilogue.suits_post_ops(m_, n_),
            options_.epilogue.suits_leading_ops(m_, n_),
            options_.twin >= 0 ? 2 : 1};
  }

  std::byte* pack_b(Worker& self, Index batch) const {
    const MatmulDriver& driver = options_.driver;
    Index indices[kMaxRank];
    batches_.unravel(batch, indices);
    const Block b{nest_.data(b_) + batches_.offset(indices, b_), b_k_stride_, n_.strides[b_]};
    const Index bytes = driver.kernel().packed_bytes(k_.size(), n_.extent);
    std::byte* packed = self.execution.shared.reserve(bytes);
    self.share(
        driver.pieces(k_.size(), n_.extent), kPackingNanosecondsPerByte * static_cast<double>(bytes),
        [&](Worker&, Index begin, Index end) { driver.pack(packed, b, k_.size(), n_.extent, begin, end); });
    return packed;
  }

  // What follows this batch's b without a gap, in a dense stack of matrices.
  [[nodiscard]] Index spare_bytes(const Index* indices) const {
    const int last = batches_.rank() - 1;
    const Index bytes = k_.size() * b_k_stride_;
    const bool is_dense =
        last >= 0 && b_k_stride_ == n_.extent * n_.strides[b_] && batches_[last].strides[b_] == bytes;
    return is_dense && bytes > 0 ? (batches_[last].extent - 1 - indices[last]) * bytes : 0;
  }

  [[nodiscard]] bool is_one_panel(const MatmulPlan& plan) const {
    const bool is_in_place = plan.method.b == BAccess::in_place && !plan.method.packs_a && plan.uses_post_ops;
    return is_in_place && plan.blocks() == 1 && n_.extent <= options_.driver.kernel().nr &&
           k_.size() <= kKBlock && k_.run_length() == k_.size();
  }

  // Finding a tiny product's operands takes longer than the product. So this steps along the innermost batch
  // axis, for as many of these batches as it can, and returns their number.
  [[nodiscard]] Index run_stack(Index begin, Index end) const {
    Index indices[kMaxRank];
    batches_.unravel(begin, indices);
    Index& innermost = indices[batches_.rank() - 1];
    Index count = std::min(end - begin, batches_.back().extent - 1 - innermost);
    const Index excess = (padded_cols(options_.driver.kernel(), n_.extent) - n_.extent) * n_.strides[b_];
    if (excess > 0) {
      const Index spare = spare_bytes(indices);
      count = spare < excess ? 0 : std::min(count, (spare - excess) / batches_.back().strides[b_] + 1);
    }
    if (count == 0) return 0;
    const auto product = [&]() -> SmallProduct {
      const auto view = [&](int operand) { return block_of(operand, indices, 0, 0); };
      return {view(a_), {view(b_).data, b_k_stride_, n_.strides[b_]}, options_.epilogue.post_ops(view)};
    };
    const SmallProduct first = product();
    ++innermost;
    options_.driver.multiply_stack(first, product(), count, m_.extent, k_.size(), n_.extent);
    return count;
  }

  [[nodiscard]] Block block_of(int operand, const Index* indices, Index first_row, Index first_col) const {
    const Index row = m_.strides[operand];
    const Index col = n_.strides[operand];
    return {nest_.data(operand) + batches_.offset(indices, operand) + first_row * row + first_col * col, row,
            col};
  }

  // `packed` is b, if the plan reads that packed.
  void run_block(Worker& worker, const MatmulPlan& plan, Index task, std::byte* packed) const {
    const BlockPosition at = plan.position(task);
    Index indices[kMaxRank];
    batches_.unravel(at.batch, indices);
    const auto view = [&](int operand) { return block_of(operand, indices, at.first_row, at.first_col); };
    const MatrixA a{view(a_).data, m_.strides[a_], k_};
    const MatrixB b = plan.method.b == BAccess::packed
                          ? MatrixB::packed(packed, k_.size(), n_.extent, at.first_col)
                          : MatrixB{.block = {view(b_).data, b_k_stride_, n_.strides[b_]},
                                    .spare_bytes = spare_bytes(indices)};
    const ZeroPoints zeros = options_.epilogue.zero_points(a_ - options_.epilogue.operands(), view);
    const Block twin = options_.twin >= 0 ? multiply_twin(worker, plan, at, a, zeros) : Block{};
    options_.epilogue.multiply(options_.driver, plan, at, a, b, zeros, worker, registers_,
                               [&](int operand) { return operand == options_.twin ? twin : view(operand); });
  }

  Block multiply_twin(Worker& worker, const MatmulPlan& plan, const BlockPosition& at, const MatrixA& a,
                      const ZeroPoints& zeros) const {
    const MatmulDriver& driver = options_.twin_driver.value();
    const Index pitch = driver.sums_pitch(at.cols);
    const Block sums{worker.matmul.twin_sums.reserve(at.rows * pitch), pitch,
                     item_size(driver.kernel().types.sum)};
    MatrixB b = MatrixB::packed(nest_.data(options_.twin), k_.size(), n_.extent, at.first_col);
    if (&driver.kernel() == &options_.driver.kernel()) b.next_matrix = nest_.data(b_);
    driver.multiply({sums, a, b, at.rows, at.cols, plan.method, nullptr, &zeros}, worker.matmul);
    return sums;
  }

  const MatMulOptions& options_;
  const LoopNest& nest_;
  const Index* registers_;
  int a_, b_;  // their positions among the operands
  Axis n_;
  Axes batches_;
  Axis m_;
  KAxes k_;
  Index b_k_stride_;
};

class MatMulStep final : public Step {
 public:
  MatMulStep(const Record& record, const Linker& linker)
      : Step(record, linker), options_(record["options"], linker.backend) {}
  void run(Worker& self) const override { BoundMatMul(options_, self.bind(*this), self.registers).run(self); }

 private:
  MatMulOptions options_;
};

const StepKind<MatMulStep> kind("matmul");

}  // namespace
}  // namespace xrt
