// Moves between whole vectors and the narrower elements that stand for their lanes in memory.
#pragma once

#include "kernels/math/resize.h"

namespace xrt::XRT_ISA {

XRT_INLINE Vec<std::uint64_t> pad(Pack<std::uint64_t> whole) { return math::from_pack<std::uint64_t>(whole); }
#if defined(__AVX512F__)
XRT_INLINE Vec<std::uint64_t> pad(Pack<std::uint64_t, 2> part) {
  return _mm512_castsi128_si512(reinterpret_cast<__m128i>(part));
}
XRT_INLINE Vec<std::uint64_t> pad(Pack<std::uint64_t, 4> part) {
  return _mm512_castsi256_si512(reinterpret_cast<__m256i>(part));
}
#elif defined(__AVX2__)
XRT_INLINE Vec<std::uint64_t> pad(Pack<std::uint64_t, 2> part) {
  return _mm256_castsi128_si256(reinterpret_cast<__m128i>(part));
}
#endif

// Fills the first lanes, and leaves the others undefined.
template <int Count, class T>
XRT_INLINE Vec<T> load_low_lanes(const T* in) {
  constexpr int kBytes = Count * sizeof(T);
  if constexpr (kBytes <= 8) {
    math::UnsignedOfSize<kBytes> bits;
    __builtin_memcpy(&bits, in, kBytes);
    return math::as<T>(math::from_pack<std::uint64_t>(Pack<std::uint64_t>{bits}));
  } else {
    Pack<std::uint64_t, kBytes / 8> part;
    __builtin_memcpy(&part, in, kBytes);
    return math::as<T>(pad(part));
  }
}

XRT_INLINE Vec<std::int32_t> from_bytes(const std::uint8_t* in) {
  const auto bytes = load_low_lanes<kLanes<std::int32_t>>(in);
#if defined(__AVX512F__)
  return _mm512_cvtepu8_epi32(_mm512_castsi512_si128(bytes));
#elif defined(__AVX2__)
  return _mm256_cvtepu8_epi32(_mm256_castsi256_si128(bytes));
#else
  return math::widen_half<std::int32_t>(math::widen_half<std::uint16_t>(bytes));
#endif
}

// The lowest byte of each lane.
XRT_INLINE Pack<std::uint8_t, kLanes<std::int32_t>> low_bytes(Vec<std::int32_t> x) {
  using Bytes = Pack<std::uint8_t, kLanes<std::int32_t>>;
#if defined(__AVX512F__)
  return std::bit_cast<Bytes>(_mm512_cvtepi32_epi8(x));
#elif defined(__AVX2__)
  const __m256i halves = _mm256_shuffle_epi8(x, _mm256_set1_epi32(0x0c080400));
  const __m128i both =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  return std::bit_cast<Bytes>(_mm_cvtsi128_si64(both));
#else
  const auto all = math::to_pack(math::as<std::uint8_t>(x));
  return std::bit_cast<Bytes>(std::bit_cast<Pack<std::uint32_t>>(
      __builtin_shufflevector(all, all, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12))[0]);
#endif
}

}  // namespace xrt::XRT_ISA
