// The kernel of rotary embedding.
#pragma once

#include "kernels/kernels.h"

namespace xrt {

// Each pair of features (a, b) becomes (a * cos - b * sin, b * cos + a * sin). Other features are not
// written.
struct RotaryJob {
  Block out, in, cos, sin;
  Index rows, pairs;
  bool interleaved;  // a pair is two neighbours, and not one of the first `pairs` with one of the next
  bool per_feature;  // the tables have an entry for each feature, and not for each pair
};
using RotaryKernel = void (*)(const RotaryJob& job);

}  // namespace xrt
