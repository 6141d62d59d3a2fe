// Straight-line integer code that turns the inputs' sizes into every other size.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/elementwise/machine_code.h"

namespace xrt {

using Reg = std::int32_t;

XRT_ENUM(SizeOp, guard, add, multiply, floordiv, mod, min, max, eq, lt, select, float_bits)

struct SizeInstruction {
  SizeOp op;
  Reg out, a, b, c;
};

// False if a guard fails or a size overflows.
inline bool evaluate(const std::vector<SizeInstruction>& code, Index* registers) {
  for (const SizeInstruction& step : code) {
    const Index a = registers[step.a];
    const Index b = registers[step.b];
    Index& out = registers[step.out];
    switch (step.op) {
      case SizeOp::guard:
        if (a != b) return false;
        break;
      case SizeOp::add:
        if (__builtin_add_overflow(a, b, &out)) return false;
        break;
      case SizeOp::multiply:
        if (__builtin_mul_overflow(a, b, &out)) return false;
        break;
      case SizeOp::floordiv:
      case SizeOp::mod: {
        if (b == 0 || (b == -1 && a == INT64_MIN)) return false;
        const bool inexact_and_negative = a % b != 0 && (a < 0) != (b < 0);
        out = step.op == SizeOp::mod ? a % b + (inexact_and_negative ? b : 0)
                                     : a / b - Index{inexact_and_negative};
        break;
      }
      case SizeOp::min:
        out = std::min(a, b);
        break;
      case SizeOp::max:
        out = std::max(a, b);
        break;
      case SizeOp::eq:
        out = Index{a == b};
        break;
      case SizeOp::lt:
        out = Index{a < b};
        break;
      case SizeOp::select:
        out = a != 0 ? b : registers[step.c];
        break;
      case SizeOp::float_bits:  // of a float of b bytes, which a guard has shown to hold `a` exactly
        out = b == sizeof(float) ? std::bit_cast<std::int32_t>(static_cast<float>(a))
                                 : std::bit_cast<Index>(static_cast<double>(a));
        break;
    }
  }
  return true;
}

}  // namespace xrt
