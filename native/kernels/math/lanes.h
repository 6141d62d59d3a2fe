// Scalar code on the lanes of a vector.
#pragma once

#include "kernels/simd.h"

namespace xrt::XRT_ISA::math {

template <class F, class T, class... Rest>
Vec<T> each_lane(F function, Vec<T> first, Rest... rest) {
  Pack<T> result;
  for (int i = 0; i < kLanes<T>; ++i) result[i] = function(first.get(i), rest.get(i)...);
  return __builtin_bit_cast(typename Vec<T>::register_type, result);
}

}  // namespace xrt::XRT_ISA::math
