// The ops that a kernel can apply to its results in registers, on their way to memory.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

// results = rint(minimum(maximum(results * gain + (residual - zero) * residual_gain, low), high))
struct QuantizedSum {
  std::uint8_t flip;  // makes the residual's bytes unsigned, which is how `zero` counts
  float gain, zero, residual_gain, low, high;
};

// out = minimum(maximum(results * scale + addends[0] + addends[1], low), high), with the bits of the separate
// ops. What is null is left out. An addend is a bias if its row stride is 0, and else a residual. Columns are
// adjacent, but `scale` is one row, whose column stride may also be 0. The limits are not NaN, and the only
// zero among them is a `low` of +0.
struct PostOps {
  Block out, scale, addends[2];
  const void *low, *high;
  // The rest is for quantised results. Integer sums become floats first. `row_scale` follows `scale`. With
  // `rounds`, results are rounded to integers last. With a `zero_point` too, that is added, and `out` holds
  // bytes; the last limits then keep the results in range. Only then can a `sum` with a `residual` of bytes
  // come between the two.
  Block row_scale{};
  bool rounds = false;
  const void* zero_point = nullptr;
  const QuantizedSum* sum = nullptr;
  Block residual{};

  static PostOps none(const Block& out) { return {out, {}, {}, nullptr, nullptr}; }
};

}  // namespace xrt
