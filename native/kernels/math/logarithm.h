// Logarithms: x = m 2^e, and log(m) = 2 atanh((m - 1) / (m + 1)).
#pragma once

#include "kernels/math/exponential.h"

namespace xrt::XRT_ISA::math {

// log(1 + f), in the range of the coefficients. As 2s = f - s f, the leading term is exact.
template <class T, int Terms>
XRT_INLINE Vec<T> log1p_reduced(Vec<T> f, const T (&coefficients)[Terms]) {
  const Vec<T> s = f / (f + T(2));
  const Vec<T> square = s * s;
  return neg_mul_add(s, neg_mul_add(square, polynomial(square, coefficients), f), f);
}

template <class T>
XRT_INLINE Vec<T> log(Vec<T> x) {
  auto [mantissa, exponent] = decompose(x);
  return mul_add(exponent, kLn2<T>, log1p_reduced(mantissa - T(1), kLog<T>));
}

template <class T>
XRT_INLINE Vec<T> log2(Vec<T> x) {
  auto [mantissa, exponent] = decompose(x);
  return mul_add(log1p_reduced(mantissa - T(1), kLog<T>), kLog2E<T>, exponent);
}

// Two pieces of log10(2) make the powers of ten exact.
template <class T>
XRT_INLINE Vec<T> log10(Vec<T> x) {
  constexpr T kHigh = 1233.0 / 4096;
  constexpr T kLow = 4.605038981195213738894724493e-6;
  auto [mantissa, exponent] = decompose(x);
  const Vec<T> rest =
      mul_add(log1p_reduced(mantissa - T(1), kLog<T>), std::numbers::log10e_v<T>, exponent * kLow);
  return mul_add(exponent, kHigh, rest);
}

// log(1 + x) + doublings * log(2). Loses the sign of zero.
template <class T>
XRT_INLINE Vec<T> log1p_doubled(Vec<T> x, Operand<T> doublings) {
  const Vec<T> sum = x + T(1);
  auto [mantissa, exponent] = decompose(sum);
  const Vec<T> inverse_power = as<T>(to_bits(mantissa) - to_bits(sum) + to_bits(Vec<T>(1)));
  const Vec<T> lost = zero_unless(sum < kTwoTo<T, kFractionBits<T>>, (x - (sum - T(1))) * inverse_power);
  return mul_add(exponent + doublings, kLn2<T>, log1p_reduced(mantissa - T(1) + lost, kLog<T>));
}

template <class T>
XRT_INLINE Vec<T> log1p(Vec<T> x) {
  return log1p_doubled(x, T(-0.0)) | sign_bit(x);  // adding -0 compiles to nothing
}

// log(1 + x) for x from 0 to 1.
template <class T>
XRT_INLINE Vec<T> log1p_of_fraction(Vec<T> x) {
  return log1p_reduced(x, kLogWide<T>);
}

// -|a - b|, but zero for equal infinities.
template <class T>
XRT_INLINE Extended<T> negative_gap(Vec<T> a, Vec<T> b) {
  const Mask<T> a_dominates = magnitude(a) > magnitude(b);
  auto [gap, lost] = exact_sum(where(a_dominates, a, b), negate(where(a_dominates, b, a)));
  return {zero_unless(a != b, negate(magnitude(gap))),
          zero_unless(magnitude(gap) < kInfinity<T>, flip_sign(lost, negate(gap)))};
}

template <class T>
XRT_INLINE Vec<T> logaddexp(Vec<T> a, Vec<T> b) {
  Extended<T> gap = negative_gap(a, b);
  const Vec<T> ratio = exp_nonpositive(gap.high);
  return at_least(a, b) + log1p_of_fraction(mul_add(ratio, gap.low, ratio));
}

template <class T>
XRT_INLINE Vec<T> logaddexp2(Vec<T> a, Vec<T> b) {
  Extended<T> gap = negative_gap(a, b);
  const Vec<T> ratio = math::exp2(gap.high);
  const Vec<T> natural = log1p_of_fraction(mul_add(ratio, gap.low * kLn2<T>, ratio));
  return where(a == b, a + T(1), mul_add(natural, kLog2E<T>, at_least(a, b)));
}

}  // namespace xrt::XRT_ISA::math
