#include "convolution/patches.h"

#include <cstring>

#include "kernels/convolution/stencil.h"

namespace xrt {

Patches::Patches(const Windows& windows, Index first_pixel, Index rows, const Backend& backend,
                 WindowScratch& scratch)
    : windows_(windows), rows_(rows), backend_(backend), scratch_(scratch) {
  const Index width = windows.axes[2].count;
  Segment* const first = scratch.segments.reserve<Segment>(rows / width + 2);
  Segment next{};
  for (int axis = kSpatialAxes - 1; axis >= 0; --axis) {
    next.start[axis] = first_pixel % windows.axes[axis].count;
    first_pixel /= windows.axes[axis].count;
  }
  next.image = first_pixel;
  Segment* end = first;
  for (; next.row < rows; next.row += next.length) {
    next.length = std::min(width - next.start[2], rows - next.row);
    *end++ = next;
    next.start[2] = 0;
    int axis = 1;
    for (; axis >= 0 && ++next.start[axis] == windows.axes[axis].count; --axis) next.start[axis] = 0;
    next.image += Index{axis < 0};
  }
  segments_ = {first, end};
}

void Patches::fill_padding(const Windows& windows, double value, WindowScratch& scratch) {
  if (windows.item == 1) {
    std::memset(scratch.padding.reserve(windows.channels), static_cast<int>(value), windows.channels);
  } else if (windows.item == sizeof(float)) {
    std::fill_n(scratch.padding.reserve<float>(windows.channels), windows.channels,
                static_cast<float>(value));
  } else {
    std::fill_n(scratch.padding.reserve<double>(windows.channels), windows.channels, value);
  }
}

Patches::Tap Patches::tap_at(Index number) const {
  if (number == 0) return {};
  const Index plane = windows_.axes[1].kernel * windows_.axes[2].kernel;
  return {{number / plane, number % plane / windows_.axes[2].kernel, number % windows_.axes[2].kernel}};
}

void Patches::advance(Tap& tap) const {
  for (int axis = kSpatialAxes - 1; axis >= 0 && ++tap.index[axis] == windows_.axes[axis].kernel; --axis)
    tap.index[axis] = 0;
}

Index Patches::offset(const Segment& segment, const Tap& tap) const {
  Index offset = segment.image * windows_.image_pitch;
  for (int axis = 0; axis < kSpatialAxes; ++axis)
    offset += windows_.axes[axis].offset(windows_.axes[axis].position(segment.start[axis], tap.index[axis]));
  return offset;
}

bool Patches::rows_inside(const Segment& segment, const Tap& tap) const {
  const auto holds = [&](int axis) {
    return windows_.axes[axis].holds(windows_.axes[axis].position(segment.start[axis], tap.index[axis]));
  };
  return holds(0) && holds(1);
}

const std::byte* const* Patches::locate(Index first_tap, Index taps) const {
  const auto** const table = scratch_.pointers.reserve<const std::byte*>(taps * rows_ + kSparePointers);
  const std::byte* const padding = scratch_.padding.data();
  const std::byte* const data = windows_.data;
  const Index step = windows_.axes[2].stride * windows_.axes[2].pitch;
  Tap tap = tap_at(first_tap);
  for (Index t = 0; t < taps; ++t, advance(tap)) {
    const auto [low, high] = windows_.axes[2].inside(tap.index[2]);
    for (const Segment& segment : segments_) {
      const std::byte** pointers = table + t * rows_ + segment.row;
      const Index length = segment.length;
      const Index begin = std::clamp<Index>(low - segment.start[2], 0, length);
      const Index end =
          rows_inside(segment, tap) ? std::clamp(high - segment.start[2], begin, length) : begin;
      Index at = offset(segment, tap) + begin * step;
      for (Index i = 0; i < begin; ++i) pointers[i] = padding;
      for (Index i = begin; i < end; ++i, at += step) pointers[i] = data + at;
      for (Index i = end; i < length; ++i) pointers[i] = padding;
    }
  }
  std::fill_n(table + taps * rows_, kSparePointers, padding);
  return table;
}

void Patches::present(Index first_k, KRun* runs, PanelJob& panel, Buffer& scratch) const {
  const Index channels = windows_.channels;
  const bool copies = channels < kFewestChannels;
  const Index longest_run = copies ? windows_.axes[2].kernel * channels : channels;
  for (Index at = first_k % longest_run, left = panel.k; left > 0; at = 0) {
    const Index length = std::min(left, longest_run - at);
    const Index begin = at % channels;
    *runs++ = {begin * windows_.item, (begin + length) * windows_.item};
    left -= length;
  }
  panel.runs_end = runs;
  panel.row_pointers = copies ? copy_strips(first_k / channels, {panel.runs, panel.runs_end}, scratch)
                              : locate(first_k / channels, runs - panel.runs);
}

// Each run is some taps of one row of the kernel.
const std::byte* const* Patches::copy_strips(Index first_tap, std::span<const KRun> runs,
                                             Buffer& scratch) const {
  const WindowAxis& width = windows_.axes[2];
  const Index pixel = windows_.channels * windows_.item;
  const auto** const table = scratch_.pointers.reserve<const std::byte*>(std::ssize(runs) * rows_);
  const auto** pointers = table;
  Index most_bytes = 0;
  for (const KRun& run : runs) most_bytes += rows_ * round_up(run.end, pixel);
  std::byte* strip = scratch.reserve(most_bytes);
  for (const KRun& run : runs) {
    const Tap tap = tap_at(first_tap);
    const Index taps = ceil_div(run.end, pixel);
    const bool share_pixels = width.dilation == 1 && width.stride <= taps;
    const Index step = (share_pixels ? width.stride : taps) * pixel;
    for (const Segment& segment : segments_) {
      const Index bytes = (segment.length - 1) * step + taps * pixel;
      if (share_pixels) {
        copy_pixels({strip, pixel, windows_.item}, segment, tap, bytes / pixel, 1);
      } else {
        for (Tap each = tap; each.index[2] < tap.index[2] + taps; ++each.index[2]) {
          copy_pixels({strip + (each.index[2] - tap.index[2]) * pixel, step, windows_.item}, segment, each,
                      segment.length, width.stride);
        }
      }
      for (Index i = 0, length = segment.length; i < length; ++i) *pointers++ = strip + i * step;
      strip += bytes;
    }
    first_tap += taps;
  }
  return table;
}

// `count` pixels of the input or its padding, `stride` apart, from a tap of the segment's first window on.
void Patches::copy_pixels(const Block& to, const Segment& segment, const Tap& tap, Index count,
                          Index stride) const {
  const WindowAxis& width = windows_.axes[2];
  const Index first = width.position(segment.start[2], tap.index[2]);
  const auto before = [&](Index position) {
    const Index distance = std::max<Index>(position - first, 0);
    return std::min(stride == 1 ? distance : ceil_div(distance, stride), count);
  };
  const Index begin = before(0);
  const Index end = rows_inside(segment, tap) ? before(width.size) : begin;
  const auto copy = [&](Index at, Index pixels, const Block& from) {
    if (pixels > 0)
      backend_.copier(to.col).copy({to.data + at * to.row, to.row, to.col}, from, pixels, windows_.channels);
  };
  const Block padding{scratch_.padding.data(), 0, to.col};
  const Index pitch = stride * width.pitch;
  copy(0, begin, padding);
  copy(begin, end - begin,
       {const_cast<std::byte*>(windows_.data) + offset(segment, tap) + begin * pitch, pitch,
        windows_.channel_pitch});
  copy(end, count - end, padding);
}

}  // namespace xrt
