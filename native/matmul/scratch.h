// The memory into which one thread's matmul driver packs its operands.
#pragma once

#include "runtime/call/memory.h"

namespace xrt {

struct MatmulScratch {
  Buffer a, packed_a, b, twin_sums;
};

}  // namespace xrt
