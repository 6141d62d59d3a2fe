// The elementwise loop that reads a step's result, and runs on each block of it while that is in cache. If
// the loop is no more than post-ops, a kernel can do it in registers instead. If it only starts with
// post-ops, the kernel can do those on the way to the block, and a shorter loop does the rest.
//
// The step's first operands are the loop's, and the first of those stands for the block. Below,
// `view(operand)` gives the block's part of an operand.
#pragma once

#include <array>
#include <bit>
#include <optional>

#include "kernels/post_ops.h"
#include "matmul/driver.h"
#include "runtime/call/execution.h"

namespace xrt {

template <std::size_t Rank>
struct Strided {
  std::byte* data;
  std::array<Index, Rank> strides;
};

class Epilogue {
 public:
  // From options that have an `epilogue` and `post_ops`, and with the latter a `rest`.
  Epilogue(const Record& options, const Backend& backend)
      : loop_(link_loop(options["epilogue"], backend)),
        operands_(static_cast<int>(std::ranges::count_if(
            loop_.operands, [](const OperandSpec& spec) { return spec.role <= Role::raw; }))) {
    const Record given = options["post_ops"];
    if (given.is_none()) return;
    const auto position = [&](const char* name) { return given[name].as_or(-1); };
    ops_ = {position("out"),        position("scale"),    {position("addend"), position("second_addend")},
            position("low"),        position("high"),     position("row_scale"),
            position("zero_point"), position("residual"), given["rounds"].as<bool>()};
    if (ops_.residual >= 0) sum_ = link_sum(given["sum"]);
    const Record rest = options["rest"];
    if (rest.is_none()) return;
    rest_ = link_loop(rest["loop"], backend);
    rest_operands_ = rest["operands"].as_list<int>();
  }

  [[nodiscard]] int operands() const { return operands_; }
  [[nodiscard]] double nanoseconds() const { return loop_.nanoseconds; }

  [[nodiscard]] bool suits_post_ops(const Axis& rows, const Axis& cols) const {
    return !rest_ && ops_.out >= 0 && is_dense(ops_.out, cols) && reads_suit_post_ops(rows, cols);
  }
  [[nodiscard]] bool suits_leading_ops(const Axis& rows, const Axis& cols) const {
    return rest_ && reads_suit_post_ops(rows, cols);
  }

  // For a kernel that may store a result twice, which must then not have replaced its own addend.
  [[nodiscard]] bool suits_repeated_post_ops(const LoopNest& nest, const Axis& rows, const Axis& cols) const {
    const auto is_replaced = [&](int operand) {
      return operand >= 0 && nest.data(operand) == nest.data(ops_.out);
    };
    return suits_post_ops(rows, cols) && std::ranges::none_of(ops_.addends, is_replaced) &&
           !is_replaced(ops_.residual);
  }

  [[nodiscard]] PostOps post_ops(const auto& view) const {
    const auto bits = [&](int operand) -> const void* {
      return operand < 0 ? nullptr : &loop_.operands[operand].bits;
    };
    const auto block = [&](int operand) -> Block {
      if (operand < 0) return {};
      if (!is_constant(operand)) return view(operand);
      const auto* constant = reinterpret_cast<const std::byte*>(&loop_.operands[operand].bits);
      return {const_cast<std::byte*>(constant), 0, 0};
    };
    return {view(ops_.out),      block(ops_.scale),     {block(ops_.addends[0]), block(ops_.addends[1])},
            bits(ops_.low),      bits(ops_.high),       block(ops_.row_scale),
            ops_.rounds,         bits(ops_.zero_point), ops_.residual < 0 ? nullptr : &sum_,
            block(ops_.residual)};
  }

  [[nodiscard]] PostOps leading_ops(const Block& results, const auto& view) const {
    return post_ops([&](int operand) { return operand == 0 ? results : view(operand); });
  }

  // An integer product has `count` zero points: a's, and perhaps b's. They follow the loop's operands.
  [[nodiscard]] ZeroPoints zero_points(int count, const auto& view) const {
    return {count > 0 ? view(operands_) : Block{}, count > 1 ? view(operands_ + 1) : Block{}};
  }

  // Runs a block of a product, and then the epilogue on it.
  void multiply(const MatmulDriver& driver, const MatmulPlan& plan, const BlockPosition& at, const MatrixA& a,
                const MatrixB& b, const ZeroPoints& zeros, Worker& worker, const Index* registers,
                const auto& view) const {
    const Index pitch = driver.sums_pitch(at.cols);
    const Block sums{worker.sums.reserve(at.rows * pitch), pitch, item_size(driver.kernel().types.sum)};
    BlockJob job{sums, a, b, at.rows, at.cols, plan.method, nullptr, &zeros};
    ColdOperands cold;
    for (int k = 1; plan.has_cold_results && k < operands_ && cold.count < ColdOperands::kMost; ++k) {
      const Block part = view(k);
      if (part.row == 0 || part.col != loop_.operands[k].item) continue;
      cold.blocks[cold.count++] = part;
      job.cold = &cold;
    }
    if (plan.uses_post_ops) {
      const PostOps ops = post_ops(view);
      job.post_ops = &ops;
      return driver.multiply(job, worker.matmul);
    }
    if (plan.uses_leading_ops) {
      const PostOps ops = leading_ops(sums, view);
      job.post_ops = &ops;
      driver.multiply(job, worker.matmul);
      return run_rest(worker, registers, sums, at.rows, at.cols, view);
    }
    driver.multiply(job, worker.matmul);
    run(worker, registers, sums, at.rows, at.cols, view);
  }

  void run(Worker& worker, const Index* registers, const Block& results, Index rows, Index cols,
           const auto& view) const {
    run(worker, registers, std::array{rows, cols},
        [&](int operand) { return strided(operand == 0 ? results : view(operand)); });
  }

  // After `leading_ops`.
  void run_rest(Worker& worker, const Index* registers, const Block& results, Index rows, Index cols,
                const auto& view) const {
    run_loop(rest_.value(), static_cast<int>(rest_operands_.size()), worker, registers,
             std::array{rows, cols},
             [&](int operand) { return strided(operand == 0 ? results : view(rest_operands_[operand])); });
  }

  // For a block of any rank. Here `view(0)` gives the results.
  template <std::size_t Rank>
  void run(Worker& worker, const Index* registers, const std::array<Index, Rank>& extents,
           const auto& view) const {
    run_loop(loop_, operands_, worker, registers, extents, view);
  }

 private:
  static QuantizedSum link_sum(const Record& record) {
    const auto number = [&](const char* name) {
      return std::bit_cast<float>(record[name].as<std::uint32_t>());
    };
    const std::uint8_t flip = record["is_signed"].as<bool>() ? 128 : 0;
    return {flip,          number("gain"), number("zero") + static_cast<float>(flip), number("residual_gain"),
            number("low"), number("high")};
  }

  static Strided<2> strided(const Block& block) { return {block.data, {block.row, block.col}}; }

  template <std::size_t Rank>
  static void run_loop(const Loop& loop, int operands, Worker& worker, const Index* registers,
                       const std::array<Index, Rank>& extents, const auto& view) {
    LoopNest& block = worker.block;
    block.resize(Rank, operands);
    for (int axis = 0; axis < int{Rank}; ++axis) block.extent(axis) = extents[axis];
    for (int operand = 0; operand < operands; ++operand) {
      const Strided<Rank> part = view(operand);
      block.data(operand) = part.data;
      for (int axis = 0; axis < int{Rank}; ++axis) block.stride(axis, operand) = part.strides[axis];
    }
    worker.run_epilogue(loop, block, registers);
  }

  [[nodiscard]] bool is_dense(int operand, const Axis& cols) const {
    return operand < 0 || cols.strides[operand] == loop_.operands[operand].item;
  }

  [[nodiscard]] bool reads_suit_post_ops(const Axis& rows, const Axis& cols) const {
    for (const int operand : {ops_.addends[0], ops_.addends[1], ops_.residual}) {
      if (!is_dense(operand, cols)) return false;
    }
    if (ops_.row_scale >= 0 && !is_constant(ops_.row_scale) && cols.strides[ops_.row_scale] != 0)
      return false;
    return ops_.scale < 0 || is_constant(ops_.scale) ||
           (rows.strides[ops_.scale] == 0 && (cols.strides[ops_.scale] == 0 || is_dense(ops_.scale, cols)));
  }

  [[nodiscard]] bool is_constant(int operand) const { return operand >= operands_; }

  Loop loop_;
  int operands_;  // that are in memory
  std::optional<Loop> rest_;
  std::vector<int> rest_operands_;
  // Positions among the loop's operands, or -1.
  struct {
    int out, scale, addends[2], low, high, row_scale, zero_point, residual;
    bool rounds;
  } ops_{-1, -1, {-1, -1}, -1, -1, -1, -1, -1, false};
  QuantizedSum sum_{};
};

}  // namespace xrt
