// Hyperbolic functions and their inverses.
#pragma once

#include "kernels/math/logarithm.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Vec<T> sinh(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Vec<T> grown = expm1_moderate(a);
  Vec<T> result = (grown + grown / (grown + T(1))) * T(0.5);
  const Mask<T> large = a > kExpModerate<T>;
  if (rarely_any(large)) result = where(large, half_exp(a), result);
  return flip_sign(result, x);
}

template <class T>
XRT_INLINE Vec<T> cosh(Vec<T> x) {
  const Vec<T> half = half_exp(magnitude(x));
  return half + T(0.25) / half;
}

template <class T>
XRT_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Vec<T> twice = at_most(a + a, 2 * kExpDwarfsOne<T>);
  Rounded<T> n = round_product(twice, kLog2E<T>, kBias<T>);
  // One piece of log(2) is enough: the curve flattens faster than that error grows.
  const Vec<T> grown = expm1_from_parts(neg_mul_add(n.value, kLn2<T>, twice), n);
  return flip_sign(grown / (grown + T(2)), x);
}

// Beyond this, asinh(x) and acosh(x) are log(2x), and 1 + x rounds to x.
template <class T>
inline constexpr T kDwarfsOne = kTwoTo<T, kFractionBits<T> + 2>;

template <class T>
XRT_INLINE Vec<T> asinh(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Mask<T> large = a > kDwarfsOne<T>;
  const Vec<T> excess = a + a * a / (xsimd::sqrt(mul_add(a, a, T(1))) + T(1));
  return flip_sign(log1p_doubled(where(large, a, excess), zero_unless(large, Vec<T>(1))), x);
}

template <class T>
XRT_INLINE Vec<T> acosh(Vec<T> x) {
  const Mask<T> large = x > kDwarfsOne<T>;
  const Vec<T> above = at_least(x - T(1), T(-1));  // so that every x < 1 has no square root
  const Vec<T> excess = above + xsimd::sqrt(mul_add(above, above, above + above));
  return log1p_doubled(where(large, x, excess), zero_unless(large, Vec<T>(1)));
}

template <class T>
XRT_INLINE Vec<T> atanh(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  return flip_sign(log1p_doubled((a + a) / (T(1) - a), T(-0.0)) * T(0.5), x);
}

}  // namespace xrt::XRT_ISA::math
