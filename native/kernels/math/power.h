// Powers and roots.
#pragma once

#include "kernels/math/exponential.h"

namespace xrt::XRT_ISA::math {

// log(x) / 2, with enough further digits to survive a product as large as exp's range.
template <class T>
XRT_INLINE Extended<T> half_log_extended(Decomposed<T> x) {
  constexpr T kThird = T(1) / 3;
  constexpr T kThirdLow = by_precision<T>(-0x1p-25 / 3, 0x1p-54 / 3);

  const Vec<T> numerator = x.mantissa - T(1);
  Extended<T> denominator = exact_sum(Vec<T>(1), x.mantissa);
  const Vec<T> inverse = T(1) / denominator.high;
  const Vec<T> s = numerator * inverse;
  const Vec<T> s_low = neg_mul_add(s, denominator.low, residual(s, denominator.high, numerator)) * inverse;

  auto [square, square_low] = exact_product(s, s);
  Extended<T> cube = exact_product(square, s);
  Extended<T> cubic_term = exact_product(cube.high, kThird);
  Vec<T> low = mul_add(mul_add(square_low, s, cube.low), kThird, cubic_term.low);
  low = low + mul_add(mul_add(square, square, square), s_low, s_low);  // atanh' = 1 + s^2 + s^4 + ...
  low = mul_add(mul_add(polynomial(square, kLogTail<T>), square, kThirdLow), cube.high, low);

  Extended<T> linear = exact_sum(x.exponent * (kLn2Pieces<T>[0] / 2), s);
  Extended<T> cubic = exact_sum(linear.high, cubic_term.high);
  return {cubic.high, mul_add(x.exponent, kLn2Pieces<T>[1] / 2, linear.low + cubic.low) + low};
}

template <class T>
XRT_INLINE Vec<T> pow(Vec<T> x, Vec<T> y) {
  // From here on, every base but 1 overflows or underflows.
  constexpr T kHuge = kTwoTo<T, kFractionBits<T> + 12>;
  Decomposed<T> parts = decompose(magnitude(x));
  Extended<T> half_log = half_log_extended(parts);
  const Vec<T> twice = clamp(y + y, -kHuge, kHuge);
  Extended<T> product = exact_product(half_log.high, twice);
  auto [excess, n] = exp_extended<T>({product.high, mul_add(half_log.low, twice, product.low)});
  Vec<T> result = scale(excess + T(1), n);
  if (usually_all((x > T(0)) & (n.value == n.value))) return result;

  const Vec<T> trend = parts.exponent * y;
  const Vec<T> limit = where(trend < T(0), T(0), trend);
  result = where(magnitude(parts.exponent) == kInfinity<T>, limit, result);
  const Mask<T> whole = round_to_zero(y) == y;
  const Mask<T> odd = whole & (round_to_zero(y * T(0.5)) != y * T(0.5));
  result = where((x < T(0)) & (x > -kInfinity<T>)&~whole, kNaN<T>, flip_sign(result, zero_unless(odd, x)));
  return where((x == T(1)) | (y == T(0)), T(1), result);
}

template <class T>
XRT_INLINE Vec<T> cbrt(Vec<T> x) {
  constexpr double kRoot = 1.2599210498948732;
  constexpr T kRootOfTwoTo[] = {1, (kRoot - 1 / kRoot) / 2, (kRoot + 1 / kRoot) / 2 - 1};  // at -1, 0 and 1
  auto [mantissa, exponent] = decompose(magnitude(x));
  Rounded<T> third = round_product(exponent, T(1) / 3, kBias<T>);
  const Vec<T> leftover = neg_mul_add(third.value, T(3), exponent);
  const Vec<T> reduced = mantissa * exponent_from_low_bits(leftover + (kRounder<T> + kBias<T>));
  const Vec<T> guess = polynomial(mantissa, kCbrt<T>) * polynomial(leftover, kRootOfTwoTo);
  // Halley's step triples the digits.
  const Vec<T> error = neg_mul_add(guess * guess, guess, reduced);
  const Vec<T> root = mul_add(guess, error / neg_mul_add(error, T(2), reduced * T(3)), guess);
  return where(leftover == leftover, flip_sign(root * exponent_from_low_bits(third.shifted), x), x);
}

template <class T>
XRT_INLINE Vec<T> hypot(Vec<T> a, Vec<T> b) {
  constexpr int kShift = kBias<T> * 3 / 4;
  const Vec<T> sum = mul_add(a, a, b * b);
  const Mask<T> small = sum < kSmallestNormal<T> * 16;
  const Mask<T> finite = sum < kInfinity<T>;
  if (usually_all(finite & ~small)) return xsimd::sqrt(sum);

  const Vec<T> factor = where(small, kTwoTo<T, kShift>, where(finite, T(1), kTwoTo<T, -kShift>));
  const Mask<T> infinite = (magnitude(a) == kInfinity<T>) | (magnitude(b) == kInfinity<T>);
  a = a * factor;
  b = b * factor;
  return where(infinite, kInfinity<T>, xsimd::sqrt(mul_add(a, a, b * b)) / factor);
}

}  // namespace xrt::XRT_ISA::math
