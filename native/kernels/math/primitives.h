// The small steps that the functions are written in, and all that differs between instruction sets.
// Locals that hold a pair of vectors are never const: GCC would keep a copy of them in memory.
#pragma once

#include <limits>

#include "kernels/simd.h"

#if defined(__AVX512F__)
#define XRT_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define XRT_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define XRT_X86(name) _mm_##name
#endif

#define XRT_RETURN_X86(name, ...)           \
  if constexpr (sizeof(T) == 4) {           \
    return XRT_X86(name##_ps)(__VA_ARGS__); \
  } else {                                  \
    return XRT_X86(name##_pd)(__VA_ARGS__); \
  }

namespace xrt::XRT_ISA::math {

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

// A parameter that also takes a scalar.
template <class T>
using Operand = std::type_identity_t<Vec<T>>;
template <int Bytes>
using UnsignedOfSize =
    std::conditional_t<Bytes <= 2, std::conditional_t<Bytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>;
template <class T>
using Bits = UnsignedOfSize<sizeof(T)>;

template <class T>
inline constexpr int kWidth = 8 * sizeof(T);
template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kSmallestNormal = std::numeric_limits<T>::min();
template <class T>
inline constexpr T kLargest = std::numeric_limits<T>::max();
template <class T, int Exponent>
inline constexpr T kTwoTo = __builtin_bit_cast(T, Bits<T>(kBias<T> + Exponent) << kFractionBits<T>);
// Adding this rounds a number to an integer, and leaves that integer in the sum's low bits.
template <class T>
inline constexpr T kRounder = T(1.5) * kTwoTo<T, kFractionBits<T>>;

template <class T>
consteval T by_precision(double for_float, double for_double) {
  return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

template <class To, class From>
XRT_INLINE Vec<To> as(Vec<From> x) {
  return reinterpret_cast<typename Vec<To>::register_type>(x.data);
}
template <class T>
XRT_INLINE Vec<Bits<T>> to_bits(Vec<T> x) {
  return as<Bits<T>>(x);
}
template <class T>
XRT_INLINE Pack<T> to_pack(Vec<T> x) {
  return reinterpret_cast<Pack<T>>(x.data);
}
template <class T>
XRT_INLINE Vec<T> from_pack(Pack<T> x) {
  return reinterpret_cast<typename Vec<T>::register_type>(x);
}

// A comparison of packs, as lanes of all ones or all zeros. It takes fewer steps than a Mask.
template <class Comparison>
XRT_INLINE auto truth(Comparison lanes) {
  using U = UnsignedOfSize<sizeof(lanes[0])>;
  return from_pack<U>(reinterpret_cast<Pack<U>>(lanes));
}

// GCC puts off the last step of each vector in a strip until all have begun, and then runs out of
// registers. This makes it finish one first.
template <class T>
XRT_INLINE Vec<T> finished(Vec<T> x) {
#ifdef XRT_X86
  asm volatile("" : "+v"(x.data));
#endif
  return x;
}

template <class T>
XRT_INLINE Vec<T> where(Mask<T> condition, Operand<T> yes, Operand<T> no) {
  return xsimd::select(condition, yes, no);
}
template <class T>
XRT_INLINE Vec<T> zero_unless(Mask<T> condition, Vec<T> x) {
#ifdef __AVX512F__
  return where(condition, x, T(0));
#else
  return x & Vec<T>(reinterpret_cast<typename Vec<T>::register_type>(condition.data));
#endif
}
template <class T>
XRT_INLINE bool rarely_any(Mask<T> condition) {
  return __builtin_expect(xsimd::any(condition), 0);
}
template <class T>
XRT_INLINE bool usually_all(Mask<T> condition) {
  return __builtin_expect(xsimd::all(condition), 1);
}

template <class T, class F, class... Rest>
XRT_INLINE Vec<T> each_lane(F function, Vec<T> first, Rest... rest) {
  Pack<T> result{};
  for (int i = 0; i < kLanes<T>; ++i) result[i] = function(to_pack(first)[i], to_pack(rest)[i]...);
  return from_pack<T>(result);
}

// Leaves the other lanes alone, so that no lane's bits depend on its neighbours.
template <class T, class F, class... Operands>
[[gnu::noinline, gnu::cold]] Vec<T> patch_lanes(Vec<T> result, Mask<T> lanes, F function,
                                                Operands... operands) {
  Pack<T> patched = to_pack(result);
  for (std::uint64_t left = lanes.mask(); left != 0; left &= left - 1) {
    const int i = __builtin_ctzll(left);
    patched[i] = static_cast<T>(function(to_pack(operands)[i]...));
  }
  return from_pack<T>(patched);
}

template <class T>
XRT_INLINE Vec<T> negate(Vec<T> x) {
  return from_pack<T>(-to_pack(x));
}
template <class T>
XRT_INLINE Vec<T> sign_bit(Vec<T> x) {
  return x & Vec<T>(T(-0.0));
}
template <class T>
XRT_INLINE Vec<T> magnitude(Vec<T> x) {
  return as<T>(to_bits(x) & (Bits<T>(-1) >> 1));
}
// Multiplies by the sign of `source`.
template <class T>
XRT_INLINE Vec<T> flip_sign(Vec<T> x, Vec<T> source) {
  return as<T>(to_bits(x) ^ (to_bits(source) & ~(Bits<T>(-1) >> 1)));
}
template <class T>
XRT_INLINE Mask<T> has_sign_bit(Vec<T> x) {
  using Int = xsimd::as_integer_t<T>;
  return xsimd::batch_bool_cast<T>(as<Int>(x) < Vec<Int>(0));
}

// Both return `x` on a tie, and if either operand is NaN.
template <class T>
XRT_INLINE Vec<T> at_most(Vec<T> x, Operand<T> limit) {
#ifdef XRT_X86
  XRT_RETURN_X86(min, limit, x)
#else
  return where(limit < x, limit, x);
#endif
}
template <class T>
XRT_INLINE Vec<T> at_least(Vec<T> x, Operand<T> limit) {
#ifdef XRT_X86
  XRT_RETURN_X86(max, limit, x)
#else
  return where(limit > x, limit, x);
#endif
}
template <class T>
XRT_INLINE Vec<T> clamp(Vec<T> x, Operand<T> low, Operand<T> high) {
  return at_most(at_least(x, low), high);
}

// xsimd emulates these on NEON, and loses the sign of zero.
#ifdef __aarch64__
#define XRT_ROUNDING(name, portable, neon)                           \
  XRT_INLINE Vec<float> name(Vec<float> x) { return neon##_f32(x); } \
  XRT_INLINE Vec<double> name(Vec<double> x) { return neon##_f64(x); }
#else
#define XRT_ROUNDING(name, portable, neon) \
  template <class T>                       \
  XRT_INLINE Vec<T> name(Vec<T> x) {       \
    return xsimd::portable(x);             \
  }
#endif
XRT_ROUNDING(round_down, floor, vrndmq)
XRT_ROUNDING(round_up, ceil, vrndpq)
XRT_ROUNDING(round_to_zero, trunc, vrndq)
#undef XRT_ROUNDING

// a * b + c and c - a * b, fused where the CPU can.
template <class T>
XRT_INLINE Vec<T> mul_add(Vec<T> a, Operand<T> b, Operand<T> c) {
  return xsimd::fma(a, b, c);
}
template <class T>
XRT_INLINE Vec<T> neg_mul_add(Vec<T> a, Operand<T> b, Operand<T> c) {
#ifdef __FMA__
  XRT_RETURN_X86(fnmadd, a, b, c)
#else
  return kHasFma ? mul_add(negate(a), b, c) : c - a * b;
#endif
}

// The unevaluated sum of a number and a much smaller one.
template <class T>
struct Extended {
  Vec<T> high, low;
};

// Each part has about half the digits.
template <class T>
XRT_INLINE Extended<T> halves(Vec<T> x) {
  const Vec<T> high = as<T>(to_bits(x) & (Bits<T>(-1) << (kFractionBits<T> / 2 + 1)));
  return {high, x - high};
}

// c - a * b without the product's rounding error, for a `c` close to that product.
template <class T>
XRT_INLINE Vec<T> residual(Vec<T> a, Operand<T> b, Operand<T> c) {
  if constexpr (kHasFma) {
    return neg_mul_add(a, b, c);
  } else {
    auto [a_high, a_low] = halves(a);
    auto [b_high, b_low] = halves(b);
    return c - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
  }
}
template <class T>
XRT_INLINE Extended<T> exact_product(Vec<T> a, Operand<T> b) {
  const Vec<T> product = a * b;
  return {product, kHasFma ? mul_add(a, b, negate(product)) : negate(residual(a, b, product))};
}
// `large` is zero, or its exponent is at least that of `small`.
template <class T>
XRT_INLINE Extended<T> exact_sum(Vec<T> large, Operand<T> small) {
  const Vec<T> sum = large + small;
  return {sum, small - (sum - large)};
}

template <int First, int Stride, class T, int Terms>
XRT_INLINE Vec<T> horner(Vec<T> x, const T (&coefficients)[Terms], T factor) {
  if constexpr (First + Stride >= Terms) {
    return Vec<T>(coefficients[First] * factor);
  } else {
    return mul_add(horner<First + Stride, Stride>(x, coefficients, factor), x, coefficients[First] * factor);
  }
}

// `factor` is a power of two, and costs nothing. A long polynomial runs its even and odd terms side
// by side, or their latency would set the pace; the last step stays Horner's, for its accuracy.
template <class T, int Terms>
XRT_INLINE Vec<T> polynomial(Vec<T> x, const T (&coefficients)[Terms], T factor = 1) {
  if constexpr (Terms < 8) {
    return horner<0, 1>(x, coefficients, factor);
  } else {
    const Vec<T> square = x * x;
    const Vec<T> rest =
        mul_add(horner<2, 2>(square, coefficients, factor), x, horner<1, 2>(square, coefficients, factor));
    return mul_add(rest, x, coefficients[0] * factor);
  }
}

// 2^n, where the low bits of `biased` hold n + kBias. One past either end gives 0 and infinity.
template <class T>
XRT_INLINE Vec<T> exponent_from_low_bits(Vec<T> biased) {
  return as<T>(to_bits(biased) << kFractionBits<T>);
}

// x * 2^n for an integer n, rounded once.
template <class T>
XRT_INLINE Vec<T> ldexp(Vec<T> x, Vec<T> n) {
#ifdef __AVX512F__
  XRT_RETURN_X86(scalef, x, n)
#else
  // The longest step comes last: if an earlier one has to round, the result is zero anyway.
  const Vec<T> last = clamp(n, T(1 - kBias<T>), T(kBias<T>));
  const Vec<T> middle = clamp(n - last, T(1 - kBias<T>), T(kBias<T>));
  const Vec<T> first = clamp(n - last - middle, T(1 - kBias<T>), T(kBias<T>));
  const auto two_to = [](Vec<T> step) { return exponent_from_low_bits(step + (kRounder<T> + kBias<T>)); };
  return x * two_to(first) * two_to(middle) * two_to(last);
#endif
}

// An integer, and that integer plus kRounder.
template <class T>
struct Rounded {
  Vec<T> value, shifted;
};
// The integer nearest to a * b. `offset` adds to the shifted form alone.
template <class T>
XRT_INLINE Rounded<T> round_product(Vec<T> a, Operand<T> b, int offset = 0) {
  const Vec<T> shifted = mul_add(a, b, kRounder<T> + T(offset));
  return {shifted - (kRounder<T> + T(offset)), shifted};
}
template <class T>
XRT_INLINE Rounded<T> round_to_integer(Vec<T> x, int offset = 0) {
  const Vec<T> shifted = x + (kRounder<T> + T(offset));
  return {shifted - (kRounder<T> + T(offset)), shifted};
}

// x * 2^n for x between 1/4 and 2. Where n is far out of range, x may be anything but zero.
template <class T>
XRT_INLINE Vec<T> scale(Vec<T> x, Rounded<T> n) {
#ifdef __AVX512F__
  constexpr int kSmallerMagnitude = 0b1010;  // also drops the sign, and NaN
  const Vec<T> finite = [&] { XRT_RETURN_X86(range, x, Vec<T>(kLargest<T>), kSmallerMagnitude) }();
  return math::ldexp(finite, n.value);
#else
  const Vec<T> distance = magnitude(n.value);
  if (usually_all(distance < T(kBias<T> - 3))) {
    return as<T>(to_bits(x) + (to_bits(n.shifted) << kFractionBits<T>));
  }
  return math::ldexp(where(distance > T(2 * kBias<T>), T(1), x), n.value);
#endif
}

// x = mantissa * 2^exponent, with the mantissa in [0.75, 1.5). Zero and infinity have mantissa 1 and
// an infinite exponent. For NaN and negative numbers, one of the two is NaN.
template <class T>
struct Decomposed {
  Vec<T> mantissa, exponent;
};
template <class T>
XRT_INLINE Decomposed<T> decompose(Vec<T> x) {
#ifdef __AVX512F__
  constexpr auto kNegativeIsNaN = static_cast<_MM_MANTISSA_SIGN_ENUM>(_MM_MANT_SIGN_nan | _MM_MANT_SIGN_zero);
  const auto floor_log2 = [](Vec<T> y) -> Vec<T> { XRT_RETURN_X86(getexp, y) };
  const Vec<T> mantissa = [&] { XRT_RETURN_X86(getmant, x, _MM_MANT_NORM_p75_1p5, kNegativeIsNaN) }();
  return {mantissa, floor_log2(x) - floor_log2(mantissa)};
#else
  const auto of_normal = [](Vec<T> normal) -> Decomposed<T> {
    constexpr Bits<T> kUnit = Bits<T>(1) << kFractionBits<T>;
    const auto carried = to_bits(normal) + kUnit / 2;
    return {as<T>((carried & (kUnit - 1)) + __builtin_bit_cast(Bits<T>, T(0.75))),
            (as<T>(carried >> kFractionBits<T>) | Vec<T>(kRounder<T>)) - (kRounder<T> + kBias<T>)};
  };
  if (usually_all((x >= kSmallestNormal<T>)&(x < kInfinity<T>))) return of_normal(x);
  const Mask<T> tiny = x < kSmallestNormal<T>;
  const Mask<T> ordinary = (x > T(0)) & (x < kInfinity<T>);
  auto [mantissa, exponent] = of_normal(where(tiny, x * kTwoTo<T, 64>, x));
  const Vec<T> special = where(x == T(0), -kInfinity<T>, where(tiny, kNaN<T>, x));
  return {where(ordinary, mantissa, T(1)), where(ordinary, exponent - where(tiny, T(64), T(0)), special)};
#endif
}

}  // namespace xrt::XRT_ISA::math
