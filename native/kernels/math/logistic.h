// Activations that are built on 1 / (1 + exp(-x)).
#pragma once

#include "kernels/math/logarithm.h"

namespace xrt::XRT_ISA::math {

// Both sides of the fraction are scaled down, so that exp(-x) stays finite for subnormal results.
template <class T>
XRT_INLINE Vec<T> sigmoid(Vec<T> x) {
  constexpr int kShift = 64;
  constexpr T kOne = kTwoTo<T, -kShift>;
  // At the lower limit the power of two is infinite, and the result zero without an underflow.
  x = clamp(x, -T(kBias<T> + 1 + kShift) * kLn2<T>, kExpDwarfsOne<T>);
  Rounded<T> n = round_product(x, -kLog2E<T>, kBias<T> - kShift);
  const Vec<T> r = subtract_ln2s(negate(x), n.value);
  return kOne / mul_add(exp_reduced(r), exponent_from_low_bits(n.shifted), kOne);
}

template <class T>
XRT_INLINE Vec<T> silu(Vec<T> x) {
  return x * sigmoid(x);
}

template <class T>
XRT_INLINE Vec<T> softplus(Vec<T> x) {
  return at_least(x, T(0)) + log1p_of_fraction(exp_nonpositive(x | Vec<T>(T(-0.0))));
}

// (1 + tanh(u)) / 2 = 1 / (1 + 2^(-2 u log2(e)))
template <class T>
XRT_INLINE Vec<T> gelu_tanh(Vec<T> x) {
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * kLog2E<double>;
  const Vec<T> exponent = x * mul_add(x * x, T(kLinear * 0.044715), T(kLinear));
  const Vec<T> limited = clamp(exponent, T(-kBias<T>), T(kBias<T> + 1));
  Rounded<T> n = round_to_integer(limited, kBias<T>);
  return x / mul_add(exp2_reduced(limited - n.value), exponent_from_low_bits(n.shifted), T(1));
}

}  // namespace xrt::XRT_ISA::math
