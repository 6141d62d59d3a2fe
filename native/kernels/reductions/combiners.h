// The ways to reduce.
#pragma once

#include <limits>

#include "kernels/math/floating.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

template <Combine kHow, class T>
struct Combiner {
  using Limits = std::numeric_limits<T>;
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kIdentity = kHow > Combine::min     ? Limits::quiet_NaN()
                                 : kHow == Combine::sum  ? T{0}
                                 : kHow == Combine::prod ? T{1}
                                 : kHow == Combine::max  ? kLowest
                                                         : kHighest;

  XRT_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const {
    if constexpr (kHow == Combine::sum) {
      return a + b;
    } else if constexpr (kHow == Combine::prod) {
      return std::bit_cast<Vec<T>>(std::bit_cast<Pack<T>>(a) * std::bit_cast<Pack<T>>(b));
    } else if constexpr (std::is_integral_v<T>) {
      return kHow == Combine::max ? xsimd::max(a, b) : xsimd::min(a, b);
    } else if constexpr (kHow <= Combine::min) {
      return kHow == Combine::max ? math::maximum(a, b) : math::minimum(a, b);
    } else {
      return kHow == Combine::fmax ? math::fmax(a, b) : math::fmin(a, b);
    }
  }
};

// Sums and products wrap, so signed integers share the unsigned kernels.
template <class T>
using Wrapping =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

}  // namespace xrt::XRT_ISA
