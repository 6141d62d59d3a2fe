// Conversions between every pair of element types.
#include <limits>

#include "kernels/machine.h"

namespace xrt::XRT_ISA {
namespace {

#ifdef __aarch64__
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif
template <class T>
using Native = std::conditional_t<std::is_same_v<T, Half>, Float16, T>;

template <class From, class To>
void cast(void* out, const void* in, Index count) {
  for (Index i = 0; i < count; ++i) {
    const From x = static_cast<const From*>(in)[i];
    To& y = static_cast<To*>(out)[i];
    if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
      constexpr To kMin = std::numeric_limits<To>::min();
      constexpr To kMax = std::numeric_limits<To>::max();
      const double wide = x;
      y = wide != wide ? 0 : wide <= double(kMin) ? kMin : wide >= double(kMax) ? kMax : To(wide);
    } else {
      y = static_cast<To>(x);
    }
  }
}

}  // namespace

void add_casts(Registry& registry) {
  for_each_type(Stored{}, [&]<class From>() {
    for_each_type(Stored{}, [&]<class To>() {
      registry.add_cast(dtype_of<From>, dtype_of<To>, cast<Native<From>, Native<To>>);
    });
  });
}

}  // namespace xrt::XRT_ISA
