// Covering adjacent elements with vectors. If they are not a whole number of vectors, the last vector
// overlaps the one before, so that nothing beyond them is touched.
#pragma once

#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

// Calls `body(start)` for pieces of length `step` that cover [0, count), where count >= step.
template <class Body>
XRT_INLINE void cover(Index count, Index step, Body body) {
  for (Index start = 0; start < count - step; start += step) body(start);
  body(count - step);
}

// Calls `body` with the most lanes, a power of two, that fit both `count` and a vector.
template <class T, int Lanes = kLanes<T>, int Fewest = 1, class Body>
XRT_INLINE void with_lanes(Index count, Body body) {
  if constexpr (Lanes > Fewest) {
    if (count < Lanes) return with_lanes<T, Lanes / 2, Fewest>(count, body);
  }
  body.template operator()<Lanes>();
}

// 16 bytes from each of several places: `place(0)`, `place(1)` and so on.
template <class T, int Lanes>
XRT_INLINE Pack<T, Lanes> read_parts(auto place) {
  if constexpr (Lanes * sizeof(T) == 16) {
    return read<Pack<T, Lanes>>(place(0));
#ifdef __AVX__
  } else if constexpr (Lanes * sizeof(T) == 32) {
    const __m256 low = _mm256_castps128_ps256(read<__m128>(place(0)));
    return std::bit_cast<Pack<T, Lanes>>(_mm256_insertf128_ps(low, read<__m128>(place(1)), 1));
#endif
#ifdef __AVX512F__
  } else {
    __m512 parts = _mm512_castps128_ps512(read<__m128>(place(0)));
    parts = _mm512_insertf32x4(parts, read<__m128>(place(1)), 1);
    parts = _mm512_insertf32x4(parts, read<__m128>(place(2)), 2);
    return std::bit_cast<Pack<T, Lanes>>(_mm512_insertf32x4(parts, read<__m128>(place(3)), 3));
#endif
  }
}

template <int Side, int Lanes, int Half>
constexpr auto kZip = [](int i) { return i / Side * Side + Half * Side / 2 + i % Side / 2 + i % 2 * Lanes; };

// Reads 16 bytes from each of `Lanes` places that lie `pitch` apart. Line i gets element i of each. The loads
// put 16-byte squares side by side, so that every shuffle stays within its 16 bytes.
template <class T, int Lanes>
XRT_INLINE void read_transposed(Pack<T, Lanes>* lines, const std::byte* in, Index pitch) {
  constexpr int kSide = 16 / sizeof(T);
  unroll<kSide>([&](Index i) {
    lines[i] = read_parts<T, Lanes>([&](Index part) XRT_FLAT { return in + (i + part * kSide) * pitch; });
  });
  unroll<std::countr_zero(unsigned{kSide})>([&](int /*round*/) XRT_FLAT {
    Pack<T, Lanes> zipped[kSide];
    unroll<kSide / 2>([&](Index i) {
      zipped[2 * i] = shuffle(lines[i], lines[i + kSide / 2], kZip<kSide, Lanes, 0>);
      zipped[2 * i + 1] = shuffle(lines[i], lines[i + kSide / 2], kZip<kSide, Lanes, 1>);
    });
    unroll<kSide>([&](Index i) { lines[i] = zipped[i]; });
  });
}

}  // namespace xrt::XRT_ISA
