// Circular functions and their inverses.
#pragma once

#include <numbers>

#include "kernels/math/coefficients.h"
#include "kernels/math/resize.h"

namespace xrt::XRT_ISA::math {

template <class T>
inline constexpr T kPi = std::numbers::pi_v<T>;
template <class T>
inline constexpr T kInversePi = std::numbers::inv_pi_v<T>;
// Larger angles need more digits of pi, and go to the C library.
template <class T>
inline constexpr T kLargestAngle = by_precision<T>(0x1p17, kHasFma ? 0x1p40 : 0x1p20);

// x - n pi, where 2n is an integer.
template <class T>
XRT_INLINE Vec<T> subtract_pis(Vec<T> x, Vec<T> n) {
  if constexpr (kHasFma) {
    for (const T piece : kPiPieces<T>) x = neg_mul_add(n, piece, x);
  } else if constexpr (sizeof(T) == 8) {
    for (const T piece : kPiShortPieces<T>) x = neg_mul_add(n, piece, x);
  } else {
    const auto in_double = [](Vec<double> angle, Vec<double> count) {
      constexpr double kRest = kPiShortPieces<double>[1] + kPiShortPieces<double>[2];
      return angle - count * kPiShortPieces<double>[0] - count * kRest;
    };
    x = narrow<T>(in_double(widen_half<double, 0>(x), widen_half<double, 0>(n)),
                  in_double(widen_half<double, 1>(x), widen_half<double, 1>(n)));
  }
  return x;
}

template <class T, class F>
XRT_INLINE Vec<T> patch_large_angles(Vec<T> result, Vec<T> x, F exact) {
  const Mask<T> large = magnitude(x) > kLargestAngle<T>;
  return rarely_any(large) ? patch_lanes(result, large, exact, x) : result;
}

// x + x^3 P(x^2). Loses the sign of zero.
template <class T, int Terms>
XRT_INLINE Vec<T> odd_series(Vec<T> x, Vec<T> square, const T (&coefficients)[Terms]) {
  return mul_add(polynomial(square, coefficients), x * square, x);
}

// The sine of r + n pi, for |r| <= pi / 2.
template <class T>
XRT_INLINE Vec<T> sin_reduced(Vec<T> r, Rounded<T> n) {
  const Vec<T> sine = clamp(odd_series(r, r * r, kSin<T>), T(-1), T(1));  // rounding can step over 1
  return sine ^ as<T>(to_bits(n.shifted) << (kWidth<T> - 1));
}

template <class T>
XRT_INLINE Vec<T> sin(Vec<T> x) {
  const Vec<T> angle = magnitude(x);
  Rounded<T> n = round_product(angle, kInversePi<T>);
  const Vec<T> sine = flip_sign(sin_reduced(subtract_pis(angle, n.value), n), x);
  return patch_large_angles(sine, x, [](double large) { return __builtin_sin(large); });
}

template <class T>
XRT_INLINE Vec<T> cos(Vec<T> x) {
  const Vec<T> angle = magnitude(x);
  Rounded<T> n = round_to_integer(mul_add(angle, kInversePi<T>, T(0.5)));
  const Vec<T> cosine = sin_reduced(subtract_pis(angle, n.value - T(0.5)), n);
  return patch_large_angles(cosine, x, [](double large) { return __builtin_cos(large); });
}

template <class T>
XRT_INLINE Vec<T> tan(Vec<T> x) {
  const Vec<T> angle = magnitude(x);
  Rounded<T> quarter_turns = round_product(angle, 2 * kInversePi<T>);
  const Vec<T> r = subtract_pis(angle, quarter_turns.value * T(0.5));
  const Vec<T> r_cot_r = mul_add(polynomial(r * r, kCot<T>), r * r, T(1));
  const Vec<T> odd_as_sign = as<T>(to_bits(quarter_turns.shifted) << (kWidth<T> - 1));
  const Mask<T> odd = has_sign_bit(odd_as_sign);
  const Vec<T> tangent = flip_sign(where(odd, r_cot_r, r) / where(odd, r, r_cot_r), x ^ odd_as_sign);
  return patch_large_angles(tangent, x, [](double large) { return __builtin_tan(large); });
}

// asin(a) up to a = 1/2, and acos(a) / 2 above.
template <class T>
XRT_INLINE Vec<T> asin_reduced(Vec<T> a) {
  const Vec<T> square = at_most(a * a, neg_mul_add(a, T(0.5), T(0.5)));
  return odd_series(where(a > T(0.5), xsimd::sqrt(square), a), square, kAsin<T>);
}

template <class T>
XRT_INLINE Vec<T> asin(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Vec<T> angle = asin_reduced(a);
  return flip_sign(where(a > T(0.5), neg_mul_add(angle, T(2), kPi<T> / 2), angle), x);
}

template <class T>
XRT_INLINE Vec<T> acos(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Vec<T> angle = flip_sign(asin_reduced(a), x);
  return where(a > T(0.5), mul_add(angle, T(2), zero_unless(x < T(0), Vec<T>(kPi<T>))), kPi<T> / 2 - angle);
}

// `ratio` is the shorter side over the longer.
template <class T>
XRT_INLINE Vec<T> first_quadrant_angle(Vec<T> ratio, Mask<T> steep) {
  const Vec<T> angle = odd_series(ratio, ratio * ratio, kAtan<T>);
  return where(steep, kPi<T> / 2 - angle, angle);
}

template <class T>
XRT_INLINE Vec<T> atan(Vec<T> x) {
  const Vec<T> a = magnitude(x);
  const Mask<T> steep = a > T(1);
  return flip_sign(first_quadrant_angle(where(steep, T(1) / a, a), steep), x);
}

template <class T>
XRT_INLINE Vec<T> atan2(Vec<T> y, Vec<T> x) {
  const Vec<T> rise = magnitude(y);
  const Vec<T> run = magnitude(x);
  const Vec<T> diagonal = zero_unless(run != T(0), Vec<T>(1));  // stands in for 0 / 0 and inf / inf
  const Vec<T> ratio = where(rise == run, diagonal, at_most(rise, run) / at_least(run, rise));
  const Vec<T> angle = first_quadrant_angle(ratio, rise > run);
  return flip_sign(where(has_sign_bit(x), kPi<T> - angle, angle), y);
}

}  // namespace xrt::XRT_ISA::math
