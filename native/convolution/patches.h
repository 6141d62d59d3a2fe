// The windows of a run of output pixels, as the rows of a matrix whose columns are (tap, channel).
//
// That matrix is never built. For each tap and pixel there is only a pointer: to the pixel's channels in the
// input, or to a row of padding. So borders, strides and dilation cost a kernel nothing, and no padded copy
// is needed.
//
// A few channels would make each pointer's run too short. Then the input's rows under the pixels are copied
// to strips with channels last, and one pointer serves a whole row of the kernel.
#pragma once

#include <span>

#include "convolution/scratch.h"
#include "convolution/windows.h"
#include "matmul/driver.h"

namespace xrt {

class Patches final : public RowSource {
 public:
  // Pixels that are neighbours along the width.
  struct Segment {
    Index row, length;  // among the patches
    Index image, start[kSpatialAxes];
  };

  // Patches that use the same scratch replace each other. `fill_padding` must have run on it.
  Patches(const Windows& windows, Index first_pixel, Index rows, const Backend& backend,
          WindowScratch& scratch);

  static void fill_padding(const Windows& windows, double value, WindowScratch& scratch);

  [[nodiscard]] std::span<const Segment> segments() const { return segments_; }
  // For each of those taps in turn, a pointer for each row. The channels must be adjacent.
  [[nodiscard]] const std::byte* const* locate(Index first_tap, Index taps) const;
  void present(Index first_k, KRun* runs, PanelJob& panel, Buffer& scratch) const override;

 private:
  struct Tap {
    Index index[kSpatialAxes];
  };

  [[nodiscard]] Tap tap_at(Index number) const;
  void advance(Tap& tap) const;
  // Of the segment's first pixel, with no regard to the input's bounds.
  [[nodiscard]] Index offset(const Segment& segment, const Tap& tap) const;
  [[nodiscard]] bool rows_inside(const Segment& segment, const Tap& tap) const;
  const std::byte* const* copy_strips(Index first_tap, std::span<const KRun> runs, Buffer& scratch) const;
  void copy_pixels(const Block& to, const Segment& segment, const Tap& tap, Index count, Index stride) const;

  const Windows& windows_;
  Index rows_;
  const Backend& backend_;
  WindowScratch& scratch_;
  std::span<Segment> segments_;
};

}  // namespace xrt
