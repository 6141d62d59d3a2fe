// Windows that slide over a batch of images, as convolution and pooling read them.
//
// Output pixels are counted in C order over (image, depth, height, width), and a window's taps in C order
// too. Images with fewer spatial axes have the first ones as 1.
#pragma once

#include <utility>

#include "bands/band.h"
#include "runtime/call/memory.h"
#include "runtime/program/record.h"
#include "runtime/program/sizes.h"

namespace xrt {

inline constexpr int kSpatialAxes = 3;

// A kernel can follow pointers to the input's own channels if there are this many. Fewer are copied.
inline constexpr Index kFewestChannels = 8;

struct WindowAxis {
  Index size = 1, pitch = 0;  // of the input; the pitch is in bytes
  Index kernel = 1, stride = 1, dilation = 1, before = 0;
  Index count = 1;  // of outputs
  Index ring = 0;   // if not 0, the input's position p is stored at `p % ring`; never along the width

  [[nodiscard]] Index position(Index output, Index tap) const {
    return output * stride + tap * dilation - before;
  }
  [[nodiscard]] Index offset(Index position) const {
    return (ring == 0 ? position : position % ring) * pitch;
  }
  [[nodiscard]] bool holds(Index position) const { return position >= 0 && position < size; }
  // The range of outputs for which a tap lies inside the input.
  [[nodiscard]] std::pair<Index, Index> inside(Index tap) const {
    const Index shift = before - tap * dilation;
    if (stride == 1) return {shift, size + shift};
    return {ceil_div(shift, stride), ceil_div(size + shift, stride)};
  }
};

struct Windows {
  const std::byte* data;
  Index item;
  Index images, image_pitch;
  Index channels, channel_pitch;  // of one group
  WindowAxis axes[kSpatialAxes];

  [[nodiscard]] Index taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] Index pixels() const { return images * axes[0].count * axes[1].count * axes[2].count; }
};

// A `WindowsRecord`: the same, in registers.
class WindowRegisters {
 public:
  explicit WindowRegisters(const Record& record);
  [[nodiscard]] Windows bind(const Index* registers, const std::byte* data, const Band* band) const;

 private:
  struct AxisRegisters {
    Reg size, pitch, kernel, stride, dilation, before, count;
  };

  Index item_;
  Reg images_, image_pitch_, channels_, channel_pitch_;
  std::vector<AxisRegisters> axes_;
};

}  // namespace xrt
