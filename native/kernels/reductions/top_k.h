#pragma once

#include "kernels/kernels.h"

namespace xrt {

// An element's rank above its place, so that the smaller candidate is the better.
using Candidate = unsigned __int128;

// Leaves the k best of a row's adjacent elements in `best`, best first. NaN is the largest. 0 < k <= length.
using TopK = void (*)(Candidate* best, Index k, const std::byte* row, Index length, bool largest);

}  // namespace xrt
