#include "convolution/patches.h"

#include <cstring>

#include "kernels/convolution/stencil.h"

namespace xrt {

static_assert(kFewestChannels >= kShortestRun);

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
  const Index item = windows_.item;
  const Index channels = windows_.channels;
  if (channels < kFewestChannels) {
    const Index pitch = round_up(panel.k * item, kCacheLine) | kCacheLine;
    panel.a = {scratch.reserve(rows_ * pitch), pitch, item};
    gather(panel.a, first_k, panel.k);
    *runs++ = {0, panel.k * item};
  } else {
    for (Index channel = first_k % channels, left = panel.k; left > 0; channel = 0) {
      const Index length = std::min(left, channels - channel);
      *runs++ = {channel * item, (channel + length) * item};
      left -= length;
    }
    panel.row_pointers = locate(first_k / channels, runs - panel.runs);
  }
  panel.runs_end = runs;
}

// Away from the borders, all the pixels of a segment read the same offsets from their own positions.
void Patches::gather(const Block& to, Index first_k, Index k) const {
  const Tap first{};
  const Tap last{{windows_.axes[0].kernel - 1, windows_.axes[1].kernel - 1, windows_.axes[2].kernel - 1}};
  Index offsets[kKBlock];
  Tap tap = tap_at(first_k / windows_.channels);
  const Segment origin{};
  for (Index i = 0, channel = first_k % windows_.channels; i < k; channel = 0, advance(tap)) {
    const Index from_first = offset(origin, tap) - offset(origin, first);
    for (; channel < windows_.channels && i < k; ++channel)
      offsets[i++] = from_first + channel * windows_.channel_pitch;
  }
  const WindowAxis& width = windows_.axes[2];
  const Index step = width.stride * width.pitch;
  const Index low = width.inside(0).first;
  const Index high = width.inside(width.kernel - 1).second;
  for (const Segment& segment : segments_) {
    const Index begin = std::clamp<Index>(low - segment.start[2], 0, segment.length);
    const bool has_interior = rows_inside(segment, first) && rows_inside(segment, last);
    const Index end = has_interior ? std::clamp(high - segment.start[2], begin, segment.length) : begin;
    const Block rows{to.data + segment.row * to.row, to.row, to.col};
    gather_border(rows, segment, 0, begin, first_k, k);
    gather_border(rows, segment, end, segment.length, first_k, k);
    if (begin == end) continue;
    const Block from{const_cast<std::byte*>(windows_.data) + offset(segment, first) + begin * step, step, 0};
    backend_.copier(to.col).gather({rows.data + begin * to.row, to.row, to.col}, from, offsets, end - begin,
                                   k);
  }
}

void Patches::gather_border(const Block& to, const Segment& segment, Index begin, Index end, Index first_k,
                            Index k) const {
  if (begin == end) return;
  const WindowAxis& width = windows_.axes[2];
  const Index step = width.stride * width.pitch;
  for (Index r = begin; r < end; ++r) std::memset(to.data + r * to.row, 0, k * to.col);
  Tap tap = tap_at(first_k / windows_.channels);
  for (Index i = 0, channel = first_k % windows_.channels; i < k; channel = 0, advance(tap)) {
    const Index count = std::min(windows_.channels - channel, k - i);
    const Index start = offset(segment, tap) + channel * windows_.channel_pitch;
    for (Index r = begin; r < end && rows_inside(segment, tap); ++r) {
      if (!width.holds(width.position(segment.start[2] + r, tap.index[2]))) continue;
      for (Index c = 0; c < count; ++c) {
        std::byte* target = to.data + r * to.row + (i + c) * to.col;
        const std::byte* source = windows_.data + start + r * step + c * windows_.channel_pitch;
        to.col == sizeof(float) ? std::memcpy(target, source, sizeof(float))
                                : std::memcpy(target, source, sizeof(double));
      }
    }
    i += count;
  }
}

}  // namespace xrt
