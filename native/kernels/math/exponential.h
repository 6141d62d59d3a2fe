// Exponentials: x = n log(2) + r, and then a polynomial in r times 2^n.
#pragma once

#include <numbers>

#include "kernels/math/coefficients.h"
#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA::math {

template <class T>
inline constexpr T kLn2 = std::numbers::ln2_v<T>;
template <class T>
inline constexpr T kLog2E = std::numbers::log2e_v<T>;

template <class T>
XRT_INLINE Vec<T> subtract_ln2s(Vec<T> x, Vec<T> n) {
  return neg_mul_add(n, kLn2Pieces<T>[1], neg_mul_add(n, kLn2Pieces<T>[0], x));
}

// These three take the reduced argument.
template <class T>
XRT_INLINE Vec<T> exp_reduced(Vec<T> r, T factor = 1) {
  return mul_add(polynomial(r, kExp<T>, factor), r, factor);
}
template <class T>
XRT_INLINE Vec<T> exp2_reduced(Vec<T> r) {
  return mul_add(polynomial(r, kExp2<T>), r, T(1));
}
template <class T>
XRT_INLINE Vec<T> expm1_reduced(Vec<T> r) {
  return mul_add(polynomial(r, kExpm1<T>), r * r, r);
}

template <class T>
XRT_INLINE Vec<T> exp(Vec<T> x) {
  Rounded<T> n = round_product(x, kLog2E<T>);
  return scale(exp_reduced(subtract_ln2s(x, n.value)), n);
}

template <class T>
XRT_INLINE Vec<T> exp2(Vec<T> x) {
  Rounded<T> n = round_to_integer(x);
  return scale(exp2_reduced(x - n.value), n);
}

// exp(x) / 2, which overflows later than exp(x).
template <class T>
XRT_INLINE Vec<T> half_exp(Vec<T> x) {
  Rounded<T> n = round_product(x, kLog2E<T>);
  return scale(expm1_reduced(subtract_ln2s(x, n.value)) + T(1), {n.value - T(1), n.shifted - T(1)});
}

// For x <= 0, -inf or NaN. The power of two is raised so that it stays normal for every subnormal
// result, and is exactly zero below them: masked inputs cause no slow underflow.
template <class T>
XRT_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  constexpr int kRaise = kFractionBits<T> + 2;
  x = at_least(x, -T(kBias<T> + kRaise) * kLn2<T>);
  Rounded<T> n = round_product(x, kLog2E<T>, kBias<T> + kRaise);
  return exp_reduced(subtract_ln2s(x, n.value), kTwoTo<T, -kRaise>) * exponent_from_low_bits(n.shifted);
}

// exp(x.high + x.low) = (1 + excess) * 2^n
template <class T>
struct Exponential {
  Vec<T> excess;
  Rounded<T> n;
};
template <class T>
XRT_INLINE Exponential<T> exp_extended(Extended<T> x) {
  Rounded<T> n = round_product(x.high + x.low, kLog2E<T>);
  const Vec<T> r =
      neg_mul_add(n.value, kLn2Pieces<T>[0], x.high) + neg_mul_add(n.value, kLn2Pieces<T>[1], x.low);
  return {expm1_reduced(r), n};
}

// Beyond this, exp(x) + 1 rounds to exp(x).
template <class T>
inline constexpr T kExpDwarfsOne = by_precision<T>(18.1, 38.2);
// Below this, 2^n is finite.
template <class T>
inline constexpr T kExpModerate = by_precision<T>(88, 709);

template <class T>
XRT_INLINE Vec<T> expm1_from_parts(Vec<T> r, Rounded<T> biased) {
  const Vec<T> power = exponent_from_low_bits(biased.shifted);
  return mul_add(expm1_reduced(r), power, power - T(1));
}
// For |x| < kExpModerate. Loses the sign of zero.
template <class T>
XRT_INLINE Vec<T> expm1_moderate(Vec<T> x) {
  Rounded<T> n = round_product(x, kLog2E<T>, kBias<T>);
  return expm1_from_parts(subtract_ln2s(x, n.value), n);
}

template <class T>
XRT_INLINE Vec<T> expm1(Vec<T> x) {
  const Vec<T> result = expm1_moderate(at_least(x, -kExpDwarfsOne<T>)) | sign_bit(x);
  const Mask<T> large = x > kExpModerate<T>;
  return rarely_any(large) ? where(large, math::exp(x), result) : result;
}

}  // namespace xrt::XRT_ISA::math
