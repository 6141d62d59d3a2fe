// Exact dot products within each lane of 32 bits. This is all that differs between the integer kernels of
// different CPUs.
#pragma once

#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA {

using Words = Vec<std::int32_t>;

// `add_dots` takes a lane as several `Factor`s of a, and as many signed ones of b.
// `add_small_dots` takes four numbers from 0 to 15 and four signed bytes. It may keep its sums in two halves
// of 16 bits, which hold eight such products each; `joined` then adds those.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)

#ifdef __aarch64__
using Factor = std::int8_t;
XRT_INLINE Words add_dots(Words sums, Words a, Words b) {
  return vdotq_s32(sums, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
}
#elif defined(__AVX512VNNI__)
using Factor = std::uint8_t;
XRT_INLINE Words add_dots(Words sums, Words a, Words b) { return _mm512_dpbusd_epi32(sums, a, b); }
#else
using Factor = std::uint8_t;
XRT_INLINE Words add_dots(Words sums, Words a, Words b) { return _mm256_dpbusd_avx_epi32(sums, a, b); }
#endif

inline constexpr bool kSplitsSmallSums = false;
XRT_INLINE Words add_small_dots(Words sums, Words small, Words bytes) { return add_dots(sums, small, bytes); }
XRT_INLINE Words joined(Words sums) { return sums; }

#else

// The instruction that multiplies bytes saturates, so they are widened first.
using Factor = std::int16_t;
inline constexpr bool kSplitsSmallSums = true;

#ifdef __aarch64__
XRT_INLINE Words add_dots(Words sums, Words a, Words b) {
  const int16x8_t x = vreinterpretq_s16_s32(a);
  const int16x8_t y = vreinterpretq_s16_s32(b);
  return vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
XRT_INLINE Words add_small_dots(Words sums, Words small, Words bytes) {
  const int8x16_t x = vreinterpretq_s8_s32(small);
  const int8x16_t y = vreinterpretq_s8_s32(bytes);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
  return vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(sums), pairs));
}
XRT_INLINE Words joined(Words sums) { return vpaddlq_s16(vreinterpretq_s16_s32(sums)); }
#else
XRT_INLINE Words add_dots(Words sums, Words a, Words b) {
  return XRT_X86(add_epi32)(sums, XRT_X86(madd_epi16)(a, b));
}
XRT_INLINE Words add_small_dots(Words sums, Words small, Words bytes) {
  return XRT_X86(add_epi16)(sums, XRT_X86(maddubs_epi16)(small, bytes));
}
XRT_INLINE Words joined(Words sums) { return XRT_X86(madd_epi16)(sums, XRT_X86(set1_epi16)(1)); }
#endif

#endif

}  // namespace xrt::XRT_ISA
