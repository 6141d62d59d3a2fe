// How loops prefetch. The processor's own prefetcher falls well short of the memory's speed, so whatever
// reads a long array also asks for the lines that lie a distance ahead of its reads. The plan decides
// whether, and how far (tiling/plan_prefetch.cpp). A distance of 0 stands for no prefetching.
#pragma once

#include "kernels/elementwise/machine_code.h"

namespace xrt {

// Enough bytes to hide the latency of memory. Chains always prefetch this far ahead.
inline constexpr Index kLeastPrefetchDistance = 2048;

enum class CacheLevel : std::uint8_t { second = 2, first = 3 };  // as __builtin_prefetch numbers them

// A prefetch cannot fault, so the line may lie outside the array.
template <CacheLevel kInto = CacheLevel::first>
[[gnu::always_inline]] inline void prefetch_ahead(const void* reading, Index distance) {
  __builtin_prefetch(static_cast<const std::byte*>(reading) + distance, 0, static_cast<int>(kInto));
}

}  // namespace xrt
