// What planners know about the processor. They take it as an argument, so that tests can plan for any
// machine.
#pragma once

#include <algorithm>

#include "kernels/elementwise/machine_code.h"

namespace xrt {

// The defaults serve a system that does not describe its caches.
struct CpuInfo {
  Index l1_bytes = 32 << 10;   // of data, for one core
  Index l2_bytes = 512 << 10;  // likewise
  Index l3_bytes = 16 << 20;   // of one last-level cache
  int l3_count = 1;

  // What the last-level caches of that many threads can hold between them.
  [[nodiscard]] Index last_level_bytes(int threads) const { return l3_bytes * std::min(l3_count, threads); }
};

// This machine's. Python fills it in at import.
inline CpuInfo this_cpu;

}  // namespace xrt
