// The part of a step that a thread computes while the step's group runs by bands (group.h).
#pragma once

#include "runtime/program/axes.h"

namespace xrt {

struct Band {
  // A buffer of the arena, and the scratch that stands for it.
  struct Redirect {
    const std::byte* whole = nullptr;
    std::byte* scratch = nullptr;
    Index first_row = 0;  // of those in the scratch
    Index ring_rows = 0;  // if not 0, row r is at `r % ring_rows` instead
  };

  int row_axis;  // 1 if the images' axis comes first, or else 0
  Index image, first_row, rows;
  Redirect input, result;

  // An operand with no strides keeps its address; for windows, `WindowRegisters::bind` does the rest.
  void narrow(LoopNest& nest) const {
    for (int k = 0; k < nest.count(); ++k) {
      const Index pitch = nest.stride(row_axis, k);
      std::byte*& data = nest.data(k);
      if (data == input.whole || data == result.whole) {
        const Redirect& to = data == input.whole ? input : result;
        data = to.scratch + (first_row - to.first_row) * pitch;
      } else {
        data += image * nest.stride(0, k) + first_row * pitch;
      }
    }
    nest.extent(0) = 1;
    nest.extent(row_axis) = rows;
  }
};

}  // namespace xrt
