// Loads and stores that stop at an array's end, and shuffles, for any element type.
#pragma once

#include <utility>

#include "kernels/kernels.h"
#include "kernels/simd.h"

namespace xrt::XRT_ISA {

XRT_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }

// GCC would copy a batch of integers in halves and through the stack, so batches use their own loads and
// stores.
template <class V>
XRT_INLINE V read(const void* from) {
  if constexpr (xsimd::is_batch<V>::value) {
    return V::load_unaligned(static_cast<const typename V::value_type*>(from));
  } else {
    V value;
    __builtin_memcpy(&value, from, sizeof(V));
    return value;
  }
}
template <class V>
XRT_INLINE void write(void* to, V value) {
  if constexpr (xsimd::is_batch<V>::value) {
    value.store_unaligned(static_cast<typename V::value_type*>(to));
  } else {
    __builtin_memcpy(to, &value, sizeof(V));
  }
}

template <class T>
XRT_INLINE T* row_of(const Block& block, Index row) {
  return reinterpret_cast<T*>(block.data + row * block.row);
}

// Calls `body(std::integral_constant<int, 0>)` and so on, unrolled.
template <int Count, class Body>
XRT_INLINE void unroll(Body body) {
  [&]<int... I>(std::integer_sequence<int, I...>)
      XRT_FLAT { (body(std::integral_constant<int, I>{}), ...); }(std::make_integer_sequence<int, Count>{});
}

// Lane i of the result is lane `Source{}(i)` of a followed by b.
template <class V, class Source>
XRT_INLINE V shuffle(V a, V b, Source /*source*/) {
  return [&]<int... I>(std::integer_sequence<int, I...>) XRT_FLAT {
    return __builtin_shufflevector(a, b, Source{}(I)...);
  }(std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

// Less than a vector, as one piece for each bit of `bytes` from kLeast on.
template <int kLeast, int kPiece = kVectorBytes / 2>
XRT_INLINE void copy_in_pieces(void* to, const void* from, Index bytes) {
  if constexpr (kPiece >= kLeast) {
    const Index at = bytes & -(2 * kPiece);
    if ((bytes & kPiece) != 0)
      __builtin_memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, kPiece);
    copy_in_pieces<kLeast, kPiece / 2>(to, from, bytes);
  }
}

// Up to `count` elements (at least none), then `fill`. `from` need not be aligned.
template <class T>
XRT_INLINE Vec<T> load_first(const T* from, Index count, Vec<T> fill) {
  count = lesser(count, kLanes<T>);
#ifdef __AVX512BW__
  const auto bytes = _bzhi_u64(~0ULL, count * sizeof(T));
  return std::bit_cast<Vec<T>>(_mm512_mask_loadu_epi8(std::bit_cast<__m512i>(fill), bytes, from));
#else
#ifdef __AVX2__
  if constexpr (sizeof(T) >= 4) {
    const auto words = Pack<int>{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count * sizeof(T) / 4);
    const auto mask = std::bit_cast<__m256i>(words);
    const __m256i loaded = _mm256_maskload_epi32(reinterpret_cast<const int*>(from), mask);
    return std::bit_cast<Vec<T>>(_mm256_blendv_epi8(std::bit_cast<__m256i>(fill), loaded, mask));
  }
#endif
  if (count == kLanes<T>) return Vec<T>::load_unaligned(from);
  auto lanes = std::bit_cast<Pack<T>>(fill);
  if constexpr (sizeof(T) >= 4) {
    unroll<kLanes<T> - 1>([&](auto i) { lanes[+i] = i < count ? read<T>(from + i) : lanes[+i]; });
  } else {
    copy_in_pieces<sizeof(T)>(&lanes, from, count * Index{sizeof(T)});
  }
  return std::bit_cast<Vec<T>>(lanes);
#endif
}

template <class T>
XRT_INLINE void store_first(T* to, Index count, Vec<T> value) {
  count = lesser(count, kLanes<T>);
#ifdef __AVX512BW__
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count * sizeof(T)), std::bit_cast<__m512i>(value));
#else
  if (count == kLanes<T>) return value.store_unaligned(to);
  const auto lanes = std::bit_cast<Pack<T>>(value);
  copy_in_pieces<sizeof(T)>(to, &lanes, count * Index{sizeof(T)});
#endif
}

template <class T>
XRT_INLINE Mask<T> first_lanes(Index count) {
  Pack<T> places;
  unroll<kLanes<T>>([&](int i) { places[i] = static_cast<T>(i); });
  return std::bit_cast<Vec<T>>(places) < static_cast<T>(count);
}

// `to` is aligned to a vector.
XRT_INLINE void store_non_temporal(void* to, Vec<float> value) {
#ifdef __AVX512F__
  _mm512_stream_ps(static_cast<float*>(to), value);
#elif defined(__AVX__)
  _mm256_stream_ps(static_cast<float*>(to), value);
#elif defined(__SSE2__)
  _mm_stream_ps(static_cast<float*>(to), value);
#else
  value.store_aligned(static_cast<float*>(to));
#endif
}

XRT_INLINE bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % kVectorBytes == 0;
}

// Combines the upper half of the lanes into the lower, again and again.
template <class T, class F, int kHalf = kLanes<T> / 2>
XRT_INLINE T fold_lanes(Vec<T> value, F combine) {
  const auto lanes = std::bit_cast<Pack<T>>(value);
  if constexpr (kHalf == 0) {
    return lanes[0];
  } else {
    const auto upper = shuffle(lanes, lanes, [](int i) { return i ^ kHalf; });
    return fold_lanes<T, F, kHalf / 2>(combine(value, std::bit_cast<Vec<T>>(upper)), combine);
  }
}

// Lane r is `fold_lanes(each[r])`, for a fraction of the work.
template <class T, class F, int kHalf = kLanes<T> / 2>
XRT_INLINE Vec<T> fold_each(const Vec<T>* each, F combine) {
  if constexpr (kHalf == 0) {
    return each[0];
  } else {
    Vec<T> joined[kHalf];
    unroll<kHalf>([&](Index r) {
      const auto a = std::bit_cast<Pack<T>>(each[r]);
      const auto b = std::bit_cast<Pack<T>>(each[r + kHalf]);
      const auto low = shuffle(a, b, [](int i) { return (i & kHalf) == 0 ? i : kLanes<T> + i - kHalf; });
      const auto high = shuffle(a, b, [](int i) { return (i & kHalf) == 0 ? i + kHalf : kLanes<T> + i; });
      joined[r] = combine(std::bit_cast<Vec<T>>(low), std::bit_cast<Vec<T>>(high));
    });
    return fold_each<T, F, kHalf / 2>(joined, combine);
  }
}

}  // namespace xrt::XRT_ISA
