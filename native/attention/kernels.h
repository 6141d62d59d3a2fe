// The kernels that attention needs besides matmul and softmax.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

// Multiplies whole vectors, in place, by the float with these bits.
using ScaleKernel = void (*)(std::byte* data, Index bytes, std::uint64_t factor);

// scores = queries @ keys.T, with the bits of a matmul that packs the keys, for up to kKBlock columns.
struct ScoreJob {
  Block scores, queries, keys;  // the columns of the first two are adjacent
  Index rows, count, width;
  const std::byte* upcoming;  // what is read after the keys, to be prefetched
};
// Returns false, having done nothing, unless the sizes and the strides suit it.
using ScoreKernel = bool (*)(const ScoreJob& job);

// Sets the scores to 0 where the bools of `kept` are false.
using KeepKernel = void (*)(Block scores, Block kept, Index rows, Index cols);

// Where scores are moderate, a key whose bias is masking has a weight of exactly 0 beside one whose bias is
// moderate.
inline constexpr double kModerateScore = 1e8, kMaskingBias = -1e9;
// The length of a row of biases without the masking ones at its end; or 0, unless its last is then moderate.
using UnmaskedKernel = Index (*)(const std::byte* bias, Index length);

// The sum of a block's squares, roughly. Its columns are adjacent.
using NormKernel = double (*)(Block block, Index rows, Index cols);

// Joins one query's results for several blocks of keys, in their order. Row b of `results` is that of block b
// alone, in whole vectors, and row b of `statistics` is what the softmax left for it, and is overwritten.
struct MergeJob {
  std::byte* out;  // whole vectors
  Block results, statistics;
  Index blocks, width;
  bool nan_as_zero;
};
using MergeKernel = void (*)(const MergeJob& job);

}  // namespace xrt
