// Vectors of the instruction set that this file is being compiled for. XRT_ISA names its
// namespace, which keeps the linker from handing one set's inline code to another.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#ifdef __aarch64__
// Each of xsimd's NEON ops picks its intrinsic from a tuple. Forced inline, those tuples are removed again at
// every use, which takes GCC half an hour.
#include <xsimd/config/xsimd_inline.hpp>
#undef XSIMD_INLINE
#define XSIMD_INLINE inline
#endif
#include <xsimd/xsimd.hpp>

#define XRT_INLINE [[gnu::always_inline]] inline
#define XRT_FLAT __attribute__((always_inline))  // the same, for a lambda

#ifdef __aarch64__
namespace xsimd::kernel {

// xsimd only estimates these two for float, as 32-bit Arm must.
template <>
inline batch<float> div<default_arch>(const batch<float>& a, const batch<float>& b,
                                      requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}
template <>
inline batch<float> sqrt<default_arch>(const batch<float>& x, requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}

// xsimd compares a shift's count with each that it could be, in turn.
#define XRT_SHIFT_BY_SCALAR(name, op, T)                                                              \
  template <>                                                                                         \
  inline batch<T> name<default_arch, T>(const batch<T>& x, int count, requires_arch<neon>) noexcept { \
    return x.data op count;                                                                           \
  }
#define XRT_SHIFTS(T) XRT_SHIFT_BY_SCALAR(bitwise_lshift, <<, T) XRT_SHIFT_BY_SCALAR(bitwise_rshift, >>, T)
#define XRT_SHIFTS_OF_WIDTH(bits) XRT_SHIFTS(std::int##bits##_t) XRT_SHIFTS(std::uint##bits##_t)
XRT_SHIFTS_OF_WIDTH(8)
XRT_SHIFTS_OF_WIDTH(16)
XRT_SHIFTS_OF_WIDTH(32)
XRT_SHIFTS_OF_WIDTH(64)

}  // namespace xsimd::kernel
#endif

namespace xrt::XRT_ISA {

template <class T>
using Vec = xsimd::batch<T, xsimd::default_arch>;
template <class T>
using Mask = xsimd::batch_bool<T, xsimd::default_arch>;

inline constexpr int kVectorBytes = sizeof(Vec<float>);
template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// The compiler's own vector type, for the shuffles and conversions that xsimd lacks.
template <class T, int Lanes>
struct PackOf {
  using type [[gnu::vector_size(sizeof(T) * Lanes)]] = T;
};
template <class T, int Lanes = kLanes<T>>
using Pack = typename PackOf<T, Lanes>::type;

}  // namespace xrt::XRT_ISA
