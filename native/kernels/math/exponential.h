// Exponentials.
#pragma once

#include <cmath>

#include "kernels/math/lanes.h"

namespace xrt::XRT_ISA::math {

template <class T>
XRT_INLINE Vec<T> exp(Vec<T> x) {
  return xsimd::exp(x);
}
template <class T>
XRT_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  return xsimd::exp(x);
}

}  // namespace xrt::XRT_ISA::math
