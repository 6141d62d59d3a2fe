// Exact integer division that never traps. Dividing by zero gives zero.
#pragma once

#include "kernels/math/resize.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Vec<Bits<T>> negative_mask(Vec<T> x) {
  if constexpr (std::is_signed_v<T>) {
    return truth(to_pack(x) < 0);
  } else {
    return Vec<T>(0);
  }
}
template <class U>
XRT_INLINE Vec<U> negate_where(Vec<U> mask, Vec<U> x) {
  return (x ^ mask) - mask;
}
template <class T>
XRT_INLINE Vec<Bits<T>> unsigned_magnitude(Vec<T> x) {
  constexpr bool kOneInstruction = kVectorBytes == 64 || (kVectorBytes == 32 && sizeof(T) < 8);
  return kOneInstruction ? to_bits(xsimd::abs(x)) : negate_where(negative_mask(x), to_bits(x));
}
template <class U>
XRT_INLINE Vec<U> multiply(Vec<U> a, Vec<U> b) {
  if constexpr (sizeof(U) == 1) {
    using Pair = std::uint16_t;  // x86 cannot multiply bytes
    const Vec<Pair> even = (as<Pair>(a) * as<Pair>(b)) & Pair(0xFF);
    return as<U>(even | ((as<Pair>(a) >> 8) * (as<Pair>(b) & Pair(0xFF00))));
  } else {
    return from_pack<U>(to_pack(a) * to_pack(b));
  }
}

// Runs `function` on the even lanes and on the odd lanes, each in lanes twice as wide.
template <class U, class F>
XRT_INLINE Vec<U> in_wider_lanes(Vec<U> a, Vec<U> b, F function) {
  using Wide = UnsignedOfSize<2 * sizeof(U)>;
  constexpr Wide kEven = U(-1);
  const Vec<Wide> even = function(as<Wide>(a) & kEven, as<Wide>(b) & kEven);
  const Vec<Wide> odd = function(as<Wide>(a) >> kWidth<U>, as<Wide>(b) >> kWidth<U>);
  return as<U>(even | (odd << kWidth<U>));
}

XRT_INLINE Vec<std::uint64_t> large_quotient(Vec<std::uint64_t> a, Vec<std::uint64_t> b) {
  using U = std::uint64_t;
#ifdef __AVX512F__
  // Two estimates from below leave less than two divisors.
  const Vec<double> inverse = (1 - 0x1p-50) / convert<double>(b);
  const Vec<U> coarse = convert<U>(convert<double>(a) * inverse);
  const Vec<U> rest = a - multiply(coarse, b);
  const Vec<U> fine = convert<U>(convert<double>(rest) * inverse);
  return coarse + fine - truth(to_pack(rest - multiply(fine, b)) >= to_pack(b));
#else
  return each_lane([](U x, U y) { return x / y; }, a, b);
#endif
}

// For operands below 2^Width and b > 0. Where both fit a float's digits, rounding cannot carry
// their quotient up to the next integer.
template <int Width, class U>
XRT_INLINE Vec<U> quotient(Vec<U> a, Vec<U> b) {
  if constexpr (sizeof(U) == 4 && Width <= 16) {
    using Int = std::int32_t;
    return as<U>(convert<Int>(convert<float>(as<Int>(a)) / convert<float>(as<Int>(b))));
  } else if constexpr (sizeof(U) < 8) {
    return in_wider_lanes(a, b, [](auto x, auto y) { return quotient<Width>(x, y); });
  } else {
    if (Width > 52 && xsimd::any(((a | b) >> 52) != U(0))) return large_quotient(a, b);
    return small_to_integer(round_down(small_to_double(a) / small_to_double(b)));
  }
}

// The whole products of the lanes' lower halves.
XRT_INLINE Vec<std::uint64_t> multiply_halves(Vec<std::uint64_t> a, Vec<std::uint64_t> b) {
#ifdef XRT_X86
  return XRT_X86(mul_epu32)(a, b);
#else
  return vmull_u32(vmovn_u64(a), vmovn_u64(b));
#endif
}

// The upper half of each product.
template <class U>
XRT_INLINE Vec<U> multiply_high(Vec<U> a, U factor) {
  if constexpr (sizeof(U) == 8 && kLanes<U> == 2) {
    return each_lane([&](U x) { return U((__uint128_t(x) * factor) >> 64); }, a);
  } else if constexpr (sizeof(U) == 8) {
    const Vec<U> low(factor);
    const Vec<U> high(factor >> 32);
    const Vec<U> first = multiply_halves(a >> 32, low) + (multiply_halves(a, low) >> 32);
    const Vec<U> second = multiply_halves(a, high) + (first & U(0xFFFFFFFF));
    return multiply_halves(a >> 32, high) + (first >> 32) + (second >> 32);
#ifdef XRT_X86
  } else if constexpr (sizeof(U) == 2) {
    return XRT_X86(mulhi_epu16)(a, Vec<U>(factor));
#endif
  } else {
    using Wide = UnsignedOfSize<2 * sizeof(U)>;
    constexpr Wide kEven = U(-1);
    const auto times_factor = [&](Vec<Wide> x) {
      if constexpr (sizeof(U) == 4) {
        return multiply_halves(x, Vec<Wide>(factor));
      } else {
        return (x & kEven) * Vec<Wide>(factor);
      }
    };
    const Vec<Wide> odd = times_factor(as<Wide>(a) >> kWidth<U>) & Wide(~kEven);
    return as<U>((times_factor(as<Wide>(a)) >> kWidth<U>) | odd);
  }
}

// Each kind of divisor has its `value`, and divides unsigned lanes by its magnitude, taking 0 as 1.
template <class T>
struct LaneDivisors {
  Vec<T> value;

  XRT_INLINE Vec<Bits<T>> divide(Vec<Bits<T>> x) const {
    return quotient<kWidth<T>>(x, unsigned_magnitude(value) - truth(to_pack(value) == 0));
  }
};

// Granlund and Montgomery's division by an invariant integer: a multiplication and two shifts.
template <class T>
class SharedDivisor {
  using U = Bits<T>;
  using Wide = std::conditional_t<sizeof(T) == 8, __uint128_t, UnsignedOfSize<sizeof(T) == 4 ? 8 : 4>>;

 public:
  XRT_INLINE explicit SharedDivisor(T divisor) : value(divisor) {
    const U size = divisor < 0 ? U(-U(divisor)) : U(divisor);
    if (size <= 1) return;
    first_shift_ = 1;
    second_shift_ = 63 - __builtin_clzll(size - 1U);
    const U to_next_power = U(U(2) << second_shift_) - size;
    factor_ = U((Wide(to_next_power) << kWidth<T>) / size + 1);
  }

  XRT_INLINE Vec<U> divide(Vec<U> x) const {
    const Vec<U> high = multiply_high(x, factor_);
    return (high + ((x - high) >> first_shift_)) >> second_shift_;
  }

  Vec<T> value;

 private:
  U factor_ = 0;
  int first_shift_ = 0;
  int second_shift_ = 0;
};

template <class T, class Divisor>
XRT_INLINE Vec<T> truncate_divide(Vec<T> a, const Divisor& b) {
  const auto result = negate_where(negative_mask(a ^ b.value), b.divide(unsigned_magnitude(a)));
  return zero_unless(b.value != T(0), as<T>(result));
}

// With the divisor made positive, the floor for a negative dividend is ~(~a / b).
template <class T, class Divisor>
XRT_INLINE Vec<T> integer_floor_divide(Vec<T> a, const Divisor& b) {
  if constexpr (std::is_signed_v<T>) {
    const auto flip = negative_mask(b.value);
    const auto negative = truth(to_pack(a ^ as<T>(flip)) < to_pack(as<T>(flip)));
    const auto result = b.divide(negate_where(flip, to_bits(a)) ^ negative) ^ negative;
    return zero_unless(b.value != T(0), as<T>(result));
  } else {
    return truncate_divide(a, b);
  }
}

template <class T>
XRT_INLINE Vec<T> left_over(Vec<T> a, Vec<T> b, Vec<T> times) {
  return zero_unless(b != T(0), as<T>(to_bits(a) - multiply(to_bits(b), to_bits(times))));
}

template <class T, class Divisor>
XRT_INLINE Vec<T> integer_fmod(Vec<T> a, const Divisor& b) {
  return left_over(a, b.value, truncate_divide(a, b));
}
template <class T, class Divisor>
XRT_INLINE Vec<T> integer_remainder(Vec<T> a, const Divisor& b) {
  return left_over(a, b.value, integer_floor_divide(a, b));
}

// Stein's algorithm, for lanes too wide to divide quickly.
XRT_INLINE std::uint64_t binary_gcd(std::uint64_t a, std::uint64_t b) {
  if (a == 0 || b == 0) return a | b;
  const int twos = __builtin_ctzll(a | b);
  a >>= __builtin_ctzll(a);
  b >>= __builtin_ctzll(b);
  while (a != b) {
    const int even = __builtin_ctzll(a - b);
    const std::uint64_t smaller = a < b ? a : b;
    a = ((a < b ? b : a) - smaller) >> even;
    b = smaller;
  }
  return a << twos;
}

template <class T>
XRT_INLINE Vec<T> gcd(Vec<T> first, Vec<T> second) {
  using U = Bits<T>;
  Vec<U> a = unsigned_magnitude(first);
  Vec<U> b = unsigned_magnitude(second);
  if constexpr (sizeof(T) == 8 && kLanes<T> < 8) {
    return as<T>(each_lane([](U x, U y) { return binary_gcd(x, y); }, a, b));
  } else {
    while (xsimd::any(b != U(0))) {
      const Vec<U> rest = left_over(a, b, LaneDivisors<U>{b}.divide(a));
      a = where(b == U(0), a, b);
      b = rest;
    }
    return as<T>(a);
  }
}

}  // namespace xrt::XRT_ISA::math
