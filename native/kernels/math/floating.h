// Exact operations on floats, with NumPy's bits.
#pragma once

#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Mask<T> isinf(Vec<T> x) {
  return magnitude(x) == kInfinity<T>;
}
template <class T>
XRT_INLINE Mask<T> isfinite(Vec<T> x) {
  return magnitude(x) < kInfinity<T>;
}

// Keeps NaN, and gives +0 for both zeros.
template <class T>
XRT_INLINE Vec<T> sign(Vec<T> x) {
  return where(magnitude(x) > T(0), flip_sign(Vec<T>(1), x), x + T(0));
}

template <class T>
XRT_INLINE Vec<T> copysign(Vec<T> x, Vec<T> sign) {
  return flip_sign(magnitude(x), sign);
}

template <class T>
XRT_INLINE Vec<T> nextafter(Vec<T> from, Vec<T> to) {
  const Vec<T> outward = as<T>(to_bits(from) + 1);
  const Vec<T> inward = as<T>(to_bits(from) - 1);
  const Vec<T> smallest = as<T>(to_bits(sign_bit(to)) + 1);
  const Vec<T> next =
      where(from == T(0), smallest, where(flip_sign(to, from) > magnitude(from), outward, inward));
  return where((from < to) | (from > to), next, where(from == from, to, from));
}

template <class T>
XRT_INLINE Vec<T> fmod(Vec<T> a, Vec<T> b) {
  const Vec<T> dividend = magnitude(a);
  const Vec<T> divisor = magnitude(b);
  // The quotient is right, or one too large. Up to kExact, the residual has no rounding error.
  constexpr T kExact = kTwoTo < T, kHasFma ? kFractionBits<T> : kFractionBits<T> / 2 > ;
  const Vec<T> quotient = round_to_zero(dividend / divisor);
  Vec<T> rest = residual(quotient, divisor, dividend);
  rest = rest + zero_unless(rest < T(0), divisor);
  const Vec<T> result = where(dividend < divisor, a, flip_sign(rest, a));
  const Mask<T> large = (quotient >= kExact) & (divisor > T(0));
  const auto exact = [](double x, double y) { return __builtin_fmod(x, y); };
  return rarely_any(large) ? patch_lanes(result, large, exact, a, b) : result;
}

// Whether fmod's result has to move by one divisor to take that divisor's sign.
template <class T>
XRT_INLINE Mask<T> opposes(Vec<T> rest, Vec<T> divisor) {
  return flip_sign(rest, divisor) < T(0);
}

template <class T>
XRT_INLINE Vec<T> remainder(Vec<T> a, Vec<T> b) {
  const Vec<T> rest = math::fmod(a, b);
  return math::copysign(rest + zero_unless(opposes(rest, b), b), b);
}

// Python's recipe, which agrees with `remainder` where floor(a / b) would not.
template <class T>
XRT_INLINE Vec<T> floor_divide(Vec<T> a, Vec<T> b) {
  const Vec<T> rest = math::fmod(a, b);
  const Vec<T> nearly_whole = (a - rest) / b - zero_unless(opposes(rest, b), Vec<T>(1));
  const Vec<T> below = round_down(nearly_whole);
  const Vec<T> whole = below + zero_unless(nearly_whole - below > T(0.5), Vec<T>(1));
  return where(b == T(0), flip_sign(a, b) * kInfinity<T>, math::copysign(whole, a ^ b));
}

// Both keep NaN.
template <class T>
XRT_INLINE Vec<T> maximum(Vec<T> a, Vec<T> b) {
  return where(a == a, at_least(b, a), a);
}
template <class T>
XRT_INLINE Vec<T> minimum(Vec<T> a, Vec<T> b) {
  return where(a == a, at_most(b, a), a);
}

// Both skip NaN.
template <class T>
XRT_INLINE Vec<T> fmax(Vec<T> a, Vec<T> b) {
  return where(b == b, at_least(b, a), a);
}
template <class T>
XRT_INLINE Vec<T> fmin(Vec<T> a, Vec<T> b) {
  return where(b == b, at_most(b, a), a);
}

}  // namespace xrt::XRT_ISA::math
