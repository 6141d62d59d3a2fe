// Conversions between float and the bits of float16.
#pragma once

#include "kernels/math/resize.h"

namespace xrt::XRT_ISA::math {

#if defined(__AVX512F__)

XRT_INLINE Vec<float> from_half(Vec<std::uint16_t> x) { return _mm512_cvtph_ps(_mm512_castsi512_si256(x)); }
XRT_INLINE Vec<std::uint16_t> to_half(Vec<float> first, Vec<float> second) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT)),
                            _mm512_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT), 1);
}

#elif defined(__F16C__)

XRT_INLINE Vec<float> from_half(Vec<std::uint16_t> x) { return _mm256_cvtph_ps(_mm256_castsi256_si128(x)); }
XRT_INLINE Vec<std::uint16_t> to_half(Vec<float> first, Vec<float> second) {
  return _mm256_setr_m128i(_mm256_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT),
                           _mm256_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(__aarch64__)

XRT_INLINE Vec<float> from_half(Vec<std::uint16_t> x) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(x)));
}
XRT_INLINE Vec<std::uint16_t> to_half(Vec<float> first, Vec<float> second) {
  return vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(first), second));
}

#else

inline constexpr int kDroppedBits = 13;
inline constexpr std::int32_t kRebias = (127 - 15) << 23;
inline constexpr std::int32_t kHalfSign = 0x8000;
inline constexpr std::int32_t kHalfInfinity = 0x7C00;
inline constexpr std::int32_t kHalfNaN = 0x7E00;
inline constexpr std::int32_t kHalfSmallestNormal = 0x400;

XRT_INLINE Vec<float> from_half(Vec<std::uint16_t> x) {
  const auto bits = widen_half<std::int32_t>(as<std::int16_t>(x));
  const auto size = bits & (kHalfSign - 1);
  const auto normal = (size << kDroppedBits) + where(size >= kHalfInfinity, 2 * kRebias, kRebias);
  const auto subnormal = as<std::int32_t>(convert<float>(size) * 0x1p-24F);
  return flip_sign(as<float>(where(size < kHalfSmallestNormal, subnormal, normal)), as<float>(bits));
}

XRT_INLINE Vec<std::uint16_t> to_half(Vec<float> first, Vec<float> second) {
  using Int = std::int32_t;
  const auto in_low_bits = [](Vec<float> x) {
    const Vec<float> size = at_most(magnitude(x), 0x1p16F);
    // The last place of this power of two is that of the result, so adding it rounds.
    const auto power = as<Int>(at_least(size & Vec<float>(kInfinity<float>), 0x1p-14F));
    const auto rounder = power + (kDroppedBits << 23);
    const auto digits = as<Int>(size + as<float>(rounder)) - rounder;
    const auto finite = ((power - (kRebias + (1 << 23))) >> kDroppedBits) + digits;
    const auto nan = ((as<Int>(size) >> kDroppedBits) & (kHalfSign - 1)) | kHalfNaN;
    return as<Int>(where(x == x, as<float>(finite), as<float>(nan))) | ((as<Int>(x) >> 16) & kHalfSign);
  };
  return narrow<std::uint16_t>(in_low_bits(first), in_low_bits(second));
}

#endif

}  // namespace xrt::XRT_ISA::math
