// Dot products of four bytes, within each lane of 32 bits. This is all that differs between the integer
// kernels of different CPUs.
//
// `add_dots` takes four `Factor`s and four signed bytes. x86 without VNNI can only add neighbouring products
// in 16 bits, where they may saturate. So there `add_short_dots` keeps two such sums in a lane, for a caller
// who knows that they fit, and `joined` adds the two.
#pragma once

#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA {

using Words = Vec<std::int32_t>;

// With intrinsics, GCC copies each sum to another register and back on every pass of a loop.
#define XRT_ACCUMULATE(instruction, sums, a, b) \
  asm(instruction " %2, %1, %0" : "+v"((sums).data) : "v"((a).data), "v"((b).data))

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__aarch64__)

#ifdef __aarch64__
using Factor = std::int8_t;
#else
using Factor = std::uint8_t;
#endif

XRT_INLINE void add_dots(Words& sums, Words a, Words b) {
#if defined(__AVX512VNNI__)
  XRT_ACCUMULATE("vpdpbusd", sums, a, b);
#elif defined(__AVXVNNI__)
  XRT_ACCUMULATE("%{vex%} vpdpbusd", sums, a, b);
#else
  const int8x16_t x = vreinterpretq_s8_s32(a);
  const int8x16_t y = vreinterpretq_s8_s32(b);
#ifdef __ARM_FEATURE_DOTPROD
  sums = vdotq_s32(sums, x, y);
#else
  sums += vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))), vpaddlq_s16(vmull_high_s8(x, y)));
#endif
#endif
}

inline constexpr bool kHasShortSums = false;
XRT_INLINE void add_short_dots(Words& sums, Words a, Words b) { add_dots(sums, a, b); }
XRT_INLINE Words joined(Words sums) { return sums; }

#else

#define XRT_SHORT_SUMS
using Factor = std::uint8_t;
inline constexpr bool kHasShortSums = true;

#ifdef __AVX2__
XRT_INLINE void add_words(Words& sums, Words x) { asm("vpaddd %1, %0, %0" : "+v"(sums.data) : "v"(x.data)); }
XRT_INLINE void add_halves(Words& sums, Words x) { asm("vpaddw %1, %0, %0" : "+v"(sums.data) : "v"(x.data)); }
#else
XRT_INLINE void add_words(Words& sums, Words x) { sums += x; }
XRT_INLINE void add_halves(Words& sums, Words x) { sums = _mm_add_epi16(sums, x); }
#endif

XRT_INLINE Words short_dots(Words a, Words b) { return XRT_X86(maddubs_epi16)(a, b); }
XRT_INLINE void add_short_dots(Words& sums, Words a, Words b) { add_halves(sums, short_dots(a, b)); }
// Of two signed numbers of 16 bits in each lane.
XRT_INLINE Words wide_dots(Words a, Words b) { return XRT_X86(madd_epi16)(a, b); }
XRT_INLINE Words joined(Words sums) { return wide_dots(sums, Words(0x10001)); }

#endif

}  // namespace xrt::XRT_ISA
