// Signs, shifts, bit counts and powers of integers.
#pragma once

#include "kernels/math/division.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Vec<T> smaller(Vec<T> a, Vec<T> b) {
  const Pack<T> x = to_pack(a);
  const Pack<T> y = to_pack(b);
  return from_pack<T>(x < y ? x : y);
}
template <class T>
XRT_INLINE Vec<T> larger(Vec<T> a, Vec<T> b) {
  const Pack<T> x = to_pack(a);
  const Pack<T> y = to_pack(b);
  return from_pack<T>(x > y ? x : y);
}

template <class T>
XRT_INLINE Vec<T> integer_sign(Vec<T> x) {
  return smaller(std::is_signed_v<T> ? larger(x, Vec<T>(T(-1))) : x, Vec<T>(1));
}

// The bytes of the narrowest lanes that one instruction shifts by counts of their own.
#if !defined(XRT_X86)
inline constexpr int kNarrowestLaneShift = 1;
#elif defined(__AVX512F__)
inline constexpr int kNarrowestLaneShift = 2;
#elif defined(__AVX2__)
inline constexpr int kNarrowestLaneShift = 4;
#else
inline constexpr int kNarrowestLaneShift = 16;
#endif

// For counts below the width.
template <class T, class F>
XRT_INLINE Vec<T> shift_by(Vec<T> x, Vec<Bits<T>> counts, F shift) {
  if constexpr (sizeof(T) >= kNarrowestLaneShift || sizeof(T) >= 4) {
    return from_pack<T>(shift(to_pack(x), to_pack(as<T>(counts))));
  } else if constexpr (2 * sizeof(T) == kNarrowestLaneShift) {
    // Each half of a wider lane in turn, at the top of that lane, where a shift fills as it should.
    using Wide = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<UnsignedOfSize<2 * sizeof(T)>>,
                                    UnsignedOfSize<2 * sizeof(T)>>;
    using Pair = Bits<Wide>;
    constexpr Pair kLow = Bits<T>(-1);
    const auto at_top = [&](Vec<Pair> top, Vec<Pair> count)
                            XRT_FLAT { return as<Pair>(shift_by(as<Wide>(top), count, shift)); };
    const Vec<Pair> pairs = as<Pair>(x);
    const Vec<Pair> high = at_top(pairs & Pair(~kLow), as<Pair>(counts) >> kWidth<T>);
    const Vec<Pair> low = at_top(pairs << kWidth<T>, as<Pair>(counts) & kLow);
    return as<T>((high & Pair(~kLow)) | (low >> kWidth<T>));
  } else {
#pragma GCC unroll 4
    for (int step = 1; step < kWidth<T>; step *= 2) {
      x = where((as<T>(counts) & T(step)) == T(0), x, shift(x, step));
    }
    return x;
  }
}

// As in NumPy, a count that is negative or too large shifts every bit out.
template <class U>
XRT_INLINE Vec<U> left_shift(Vec<U> x, Vec<U> counts) {
  const Vec<U> valid = counts & U(kWidth<U> - 1);
  return zero_unless(counts == valid, shift_by(x, valid, [](auto a, auto n) { return a << n; }));
}
template <class U>
XRT_INLINE Vec<U> left_shift(Vec<U> x, U count) {
  return count < kWidth<U> ? x << int(count) : Vec<U>(0);
}

template <class T>
XRT_INLINE Vec<T> right_shift(Vec<T> x, Vec<T> counts) {
  constexpr Bits<T> kMost = kWidth<T> - 1;
  const auto shift = [](auto a, auto n) { return a >> n; };
  if constexpr (std::is_signed_v<T>) {
    return shift_by(x, smaller(to_bits(counts), Vec<Bits<T>>(kMost)), shift);
  } else {
    return zero_unless(counts == (counts & kMost), shift_by(x, counts & kMost, shift));
  }
}
template <class T>
XRT_INLINE Vec<T> right_shift(Vec<T> x, T count) {
  return Bits<T>(count) < kWidth<T> ? x >> int(count) : as<T>(negative_mask(x));
}

template <class U>
XRT_INLINE Vec<U> count_ones(Vec<U> x) {
  if constexpr (sizeof(U) == 1) {
#ifdef XRT_X86
    using Word = std::uint64_t;
    constexpr Pack<U> kTable = []<int... Lane>(std::integer_sequence<int, Lane...>) {
      return Pack<U>{U(__builtin_popcount(Lane % 16))...};
    }(std::make_integer_sequence<int, kLanes<U>>{});
    const auto look_up = [&](Vec<U> nibbles) -> Vec<U> {
      return XRT_X86(shuffle_epi8)(from_pack<U>(kTable), nibbles & U(15));
    };
    return look_up(x) + look_up(as<U>(as<Word>(x) >> 4));
#else
    return vcntq_u8(x);
#endif
#ifdef XRT_X86
  } else if constexpr (sizeof(U) == 8) {
    return XRT_X86(sad_epu8)(count_ones(as<std::uint8_t>(x)), Vec<U>(0));
#endif
  } else {
    const Vec<U> in_halves = as<U>(count_ones(as<UnsignedOfSize<sizeof(U) / 2>>(x)));
    return (in_halves + (in_halves >> (kWidth<U> / 2))) & U(0xFF);
  }
}

// A negative exponent counts as a large positive one.
template <class U>
XRT_INLINE Vec<U> integer_power(Vec<U> base, Vec<U> exponent) {
  Vec<U> result = where((exponent & U(1)) == U(0), U(1), base);
  while (xsimd::any((exponent = exponent >> 1) != U(0))) {
    base = multiply(base, base);
    result = where((exponent & U(1)) == U(0), result, multiply(result, base));
  }
  return result;
}

}  // namespace xrt::XRT_ISA::math
