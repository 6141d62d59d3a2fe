// The kinds of step. Each says which axes and operands it expects.
#pragma once

#include "runtime/execution.h"

namespace xrt {

// The loop's axes, and its ports that are in memory.
class FusedStep final : public Step {
 public:
  FusedStep(std::vector<Reg> shape, std::vector<Access> accesses, Loop loop);
  void run(Worker& self) const override;

 private:
  bool run_if_plain(Worker& self) const;

  Loop loop_;
  Index plain_up_to_ = 0;
};

// Axes (..., along); operands in, out.
class AxisStep final : public Step {
 public:
  AxisStep(std::vector<Reg> shape, std::vector<Access> accesses, AxisKernel kernel)
      : Step(std::move(shape), std::move(accesses)), kernel_(kernel) {}
  void run(Worker& self) const override;

 private:
  AxisKernel kernel_;
};

enum class Update : std::uint8_t { replace, add, multiply, minimum, maximum };

// Axes (update, ...); operands updates, index, target. The target's first stride is for its indexed axis.
class ScatterStep final : public Step {
 public:
  ScatterStep(std::vector<Reg> shape, std::vector<Access> accesses, DType dtype, Update update, Reg length,
              int tag)
      : Step(std::move(shape), std::move(accesses)),
        dtype_(dtype),
        update_(update),
        length_(length),
        tag_(tag) {}
  void run(Worker& self) const override;

 private:
  DType dtype_;
  Update update_;
  Reg length_;
  int tag_;
};

// One int64 operand, which is a fault unless it is the largest there is.
class CheckStep final : public Step {
 public:
  CheckStep(std::vector<Reg> shape, std::vector<Access> accesses, int tag)
      : Step(std::move(shape), std::move(accesses)), tag_(tag) {}
  void run(Worker& self) const override;

 private:
  int tag_;
};

// Axes (..., m, n, depth); operands: the epilogue's, of which the first is the product itself; then a, b.
class ProductStep final : public Step {
 public:
  // The epilogue's ports, if it is no more than a Finish; -1 for any that it lacks.
  struct Shortcut {
    int out, addend, floor;
  };
  ProductStep(std::vector<Reg> shape, std::vector<Access> accesses, Loop epilogue, Shortcut shortcut,
              Index weight_bytes)
      : Step(std::move(shape), std::move(accesses)),
        epilogue_(std::move(epilogue)),
        shortcut_(shortcut),
        weight_bytes_(weight_bytes) {}
  void run(Worker& self) const override;

 private:
  Loop epilogue_;
  Shortcut shortcut_;
  Index weight_bytes_;  // of all the program's matrices in panels, if b is one of them; else 0
};

// Axes (..., queries, keys, depth, value depth); operands q, k, v, out, scale and perhaps a bias.
class AttentionStep final : public Step {
 public:
  struct Options {
    const Backend* backend;
    int item;
    Reg diagonal;  // or -1
    bool nan_as_zero;
  };
  AttentionStep(std::vector<Reg> shape, std::vector<Access> accesses, Options options)
      : Step(std::move(shape), std::move(accesses)), options_(options) {}
  void run(Worker& self) const override;

 private:
  Options options_;
};

}  // namespace xrt
