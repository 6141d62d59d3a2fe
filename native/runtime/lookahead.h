// Prefetches the next tile a little at a time. Without it, memory would idle through every stage but the
// first.
#pragma once

#include <algorithm>

#include "runtime/memory.h"

namespace xrt {

class Lookahead {
 public:
  void clear() { count_ = current_ = lines_ = rate_ = 0; }

  // `runs` stretches of `bytes`, each `pitch` after the last.
  void add(const std::byte* start, Index bytes, Index pitch, Index runs) {
    if (count_ == kMostSpans) return;
    if (pitch >= 0 && pitch <= bytes + kCacheLine) bytes += pitch * (std::exchange(runs, 1) - 1);
    const Index lines = bytes / kCacheLine + 1;
    spans_[count_++] = {start, pitch, lines, runs, 0};
    lines_ += lines * runs;
  }

  // All is to be fetched by the time that stages have gone through this many bytes.
  void pace(Index work) { rate_ = count_ == 0 ? 0 : (lines_ << kRateBits) / std::max<Index>(work, 1) + 1; }
  [[nodiscard]] bool is_active() const { return rate_ != 0; }

  void advance(Index work) {
    for (Index due = (work * rate_ >> kRateBits) + 1; due > 0 && current_ < count_;) {
      Span& span = spans_[current_];
      const Index stop = std::min(span.lines, span.done + due);
      for (Index line = span.done; line < stop; ++line) __builtin_prefetch(span.start + line * kCacheLine);
      due -= stop - std::exchange(span.done, stop);
      if (stop < span.lines) return;
      span.start += span.pitch;
      span.done = 0;
      if (--span.runs == 0) ++current_;
    }
  }

 private:
  static constexpr int kMostSpans = 16;
  static constexpr int kRateBits = 16;

  struct Span {
    const std::byte* start;
    Index pitch, lines, runs, done;
  };

  Span spans_[kMostSpans]{};
  Index count_ = 0, current_ = 0, lines_ = 0, rate_ = 0;
};

}  // namespace xrt
