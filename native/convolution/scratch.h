// The memory in which one thread works on windows.
#pragma once

#include "runtime/call/memory.h"

namespace xrt {

struct WindowScratch {
  Buffer segments, pointers, padding, planes;
};

struct WinogradScratch {
  WindowScratch tiles;
  Buffer inputs, sums;
};

}  // namespace xrt
