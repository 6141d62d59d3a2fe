// The error function and its kin. The fourth root of a Gaussian tail is smooth enough for one
// polynomial, which spares erf and gelu an exponential and a division.
#pragma once

#include "kernels/math/exponential.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Vec<T> erf(Vec<T> x) {
  const Vec<T> a = at_most(magnitude(x), by_precision<T>(4, 6));
  // 1 - (1 - s / 4)^4, in two steps that cancel nothing near zero.
  const Vec<T> s = mul_add(polynomial(a, kErf<T>), a, a);
  const Vec<T> t = neg_mul_add(s * T(0.125), s, s);
  return flip_sign(neg_mul_add(t * T(0.25), t, t), x);
}

// Within an eighth of 1 / x: negating the bits negates the exponent.
template <class T>
XRT_INLINE Vec<T> rough_inverse(Vec<T> x) {
  return as<T>(2 * __builtin_bit_cast(Bits<T>, T(1)) - to_bits(x));
}

template <class T>
XRT_INLINE Vec<T> erfc(Vec<T> x) {
  const Vec<T> a = at_most(magnitude(x), by_precision<T>(10.2, 27.4));
  const Vec<T> t = a / (a + T(3));
  const Vec<T> bump = t * polynomial(t - T(0.5), kErfc<T>);
  // The exponent takes in the rounding errors of the square and of the divisor.
  const Vec<T> divisor = mul_add(a, T(2), T(1));
  const Vec<T> divisor_excess = neg_mul_add(a, T(2), divisor - T(1));
  auto [exponent, exponent_low] = exact_product(negate(a), a);
  auto [excess, n] =
      exp_extended<T>({exponent, mul_add(divisor_excess, rough_inverse(divisor), exponent_low)});
  const Vec<T> tail = math::ldexp((mul_add(excess, bump, bump) + excess + T(1)) / divisor, n.value);
  return where(x < T(0), T(2) - tail, tail);
}

template <class T>
XRT_INLINE Vec<T> gelu(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Mask<T> near = a < by_precision<T>(5.5, 8.3);
  const Vec<T> root = polynomial(a, kNormalTail<T>);
  const Vec<T> square = root * root;
  // A product, so that -inf gives NaN as it does in x * (1 + erf) / 2.
  const Vec<T> ramp = x * where(x < T(0), Vec<T>(T(0)), Vec<T>(T(1)));
  return where(near, neg_mul_add(square * square, a, ramp), ramp);
}

}  // namespace xrt::XRT_ISA::math
