// Conversions between vectors whose lanes differ in width by a factor of two.
#pragma once

#include <utility>

#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA::math {

// Converts the first half of the lanes, or the second.
template <class To, int Part = 0, class From>
XRT_INLINE Vec<To> widen_half(Vec<From> x) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    const auto wide = __builtin_convertvector(to_pack(x), Pack<To, kLanes<From>>);
    return from_pack<To>(__builtin_shufflevector(wide, wide, (Part * kLanes<To> + Lane)...));
  }(std::make_integer_sequence<int, kLanes<To>>{});
}

template <class To, class From>
XRT_INLINE Vec<To> narrow(Vec<From> first, Vec<From> second) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      return from_pack<To>(
          __builtin_shufflevector(to_pack(as<To>(first)), to_pack(as<To>(second)), (2 * Lane)...));
    } else {
      // GCC converts a vector of double length well, but joins one lane by lane.
      Pack<From> parts[] = {to_pack(first), to_pack(second)};
      Pack<From, kLanes<To>> both;
      __builtin_memcpy(&both, parts, sizeof both);
      return from_pack<To>(__builtin_convertvector(both, Pack<To>));
    }
  }(std::make_integer_sequence<int, kLanes<To>>{});
}

// Between lanes of one width.
template <class To, class From>
XRT_INLINE Vec<To> convert(Vec<From> x) {
  return from_pack<To>(__builtin_convertvector(to_pack(x), Pack<To>));
}

// The integer with so many bytes that is signed if T is.
template <class T, int Bytes>
using Resized =
    std::conditional_t<std::is_signed_v<T>, std::make_signed_t<UnsignedOfSize<Bytes>>, UnsignedOfSize<Bytes>>;

// Both are exact for whole numbers from 0 up to 2^52, and need no 64-bit conversion instruction.
XRT_INLINE Vec<double> small_to_double(Vec<std::uint64_t> x) {
  return (as<double>(x) | Vec<double>(0x1p52)) - 0x1p52;
}
XRT_INLINE Vec<std::uint64_t> small_to_integer(Vec<double> x) {
  return to_bits((x + 0x1p52) ^ Vec<double>(0x1p52));
}

}  // namespace xrt::XRT_ISA::math
