// The element types that kernels see. Python lowers bool to bytes and lane masks.
#pragma once

#include <cstdint>

#include "kernels/enums.h"

namespace xrt {

XRT_ENUM(DType, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, float32, float64)

// A storage type: arithmetic on it runs in float.
struct Half {
  std::uint16_t bits;
};

template <class... Ts>
struct Types {
  static constexpr int kCount = sizeof...(Ts);
  static constexpr int kSizes[] = {sizeof(Ts)...};
};

using Floats = Types<float, double>;
using Signed = Types<std::int8_t, std::int16_t, std::int32_t, std::int64_t>;
using Unsigned = Types<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>;

template <class... As, class... Bs>
Types<As..., Bs...> join(Types<As...>, Types<Bs...>);

using Integers = decltype(join(Signed{}, Unsigned{}));
using Numbers = decltype(join(Integers{}, Floats{}));
using Stored = decltype(join(Integers{}, Types<Half, float, double>{}));  // in DType's order
inline constexpr int kDTypes = Stored::kCount;

// Calls `body.template operator()<T>()` for each type of the list.
template <class... Ts, class Body>
constexpr void for_each_type(Types<Ts...> /*list*/, Body body) {
  (body.template operator()<Ts>(), ...);
}

template <class T>
inline constexpr DType dtype_of = [] {
  int index = 0;
  int found = 0;
  for_each_type(Stored{}, [&]<class U>() {
    found = __is_same(T, U) ? index : found;
    ++index;
  });
  return static_cast<DType>(found);
}();

[[gnu::always_inline]] constexpr int item_size(DType dtype) {
  return Stored::kSizes[static_cast<int>(dtype)];
}

}  // namespace xrt
