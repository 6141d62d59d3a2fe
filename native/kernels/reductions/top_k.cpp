// The best elements so far are a heap, with the worst of them at its root. Few later elements beat that one,
// so a row is mostly passed over a vector at a time.
#include "kernels/reductions/top_k.h"

#include "kernels/math/primitives.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

// Unsigned integers in the order of the numbers.
template <class T>
XRT_INLINE std::uint64_t rank_of(T x) {
  constexpr std::uint64_t kMiddle = std::uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    const std::uint64_t magnitude = std::bit_cast<math::Bits<T>>(x) & (~math::Bits<T>{0} >> 1);
    return x != x ? ~std::uint64_t{0} : x < 0 ? kMiddle - magnitude : kMiddle + magnitude;
  } else {
    return static_cast<std::uint64_t>(x) + (std::is_signed_v<T> ? kMiddle : 0);
  }
}

// Puts `entry` in the place of heap[at], or below it.
void sift_down(Candidate* heap, Index size, Index at, Candidate entry) {
  for (Index child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
    child += Index{heap[lesser(child + 1, size - 1)] > heap[child]};
    if (heap[child] < entry) break;
    heap[at] = heap[child];
  }
  heap[at] = entry;
}

void sort_heap(Candidate* heap, Index size) {
  while (--size > 0) {
    const Candidate last = heap[size];
    heap[size] = heap[0];
    sift_down(heap, size, 0, last);
  }
}

template <class T, bool kLargest>
XRT_INLINE void select(Candidate* heap, Index k, const T* row, Index length) {
  const auto candidate = [&](Index at) XRT_FLAT {
    const std::uint64_t rank = rank_of(row[at]);
    return Candidate{kLargest ? ~rank : rank} << 64 | static_cast<std::uint64_t>(at);
  };
  for (Index at = k - 1; at >= 0; --at) sift_down(heap, k, at, candidate(at));
  Vec<T> worst(row[static_cast<Index>(heap[0])]);
  const auto offer = [&](Index first, Vec<T> x) XRT_FLAT {
    const Mask<T> loses = kLargest ? x <= worst : x >= worst;
    if (xsimd::all(loses)) [[likely]]
      return;
    for (std::uint64_t lanes = (~loses).mask(); lanes != 0; lanes &= lanes - 1) {
      const Index at = first + std::countr_zero(lanes);
      if (at >= length) break;
      if (const Candidate entry = candidate(at); entry < heap[0]) sift_down(heap, k, 0, entry);
    }
    worst = Vec<T>(row[static_cast<Index>(heap[0])]);
  };
  Index at = k;
  for (; at + kLanes<T> <= length; at += kLanes<T>) offer(at, read<Vec<T>>(row + at));
  if (at < length) offer(at, load_first(row + at, length - at, worst));
  sort_heap(heap, k);
}

template <class T>
void top_k(Candidate* best, Index k, const std::byte* row, Index length, bool largest) {
  const auto* elements = reinterpret_cast<const T*>(row);
  largest ? select<T, true>(best, k, elements, length) : select<T, false>(best, k, elements, length);
}

}  // namespace

void add_top_k(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Numbers{}, [&]<class T>() { registry.add_kernel("top_k", dtype_of<T>, TopK{top_k<T>}); });
}

}  // namespace xrt::XRT_ISA
