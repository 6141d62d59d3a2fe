// The K of a's rows, as up to three strided axes. Terms are summed in C order, as if the axes were one.
#pragma once

#include <algorithm>

#include "runtime/call/memory.h"

namespace xrt {

class KAxes {
 public:
  static constexpr int kMost = 3;

  KAxes(Index extent, Index stride) : size_(extent), axes_{{extent, stride}, {1, 0}, {1, 0}} {}

  // Adds an axis outside the others. Evenly spaced axes become one.
  void add_outer(Index extent, Index stride) {
    size_ *= extent;
    if (extent == 1) return;
    Strided& last = axes_[count_ - 1];
    if (last.extent == 1) {
      last = {extent, stride};
    } else if (stride == last.stride * last.extent) {
      last.extent *= extent;
    } else {
      axes_[count_++] = {extent, stride};
    }
  }

  [[nodiscard]] Index size() const { return size_; }
  // A run is one pass along the innermost axis.
  [[nodiscard]] Index run_length() const { return axes_[0].extent; }
  [[nodiscard]] Index stride() const { return axes_[0].stride; }

  // Calls `visit(offset in bytes, length)` for each run, or part of one, within K values [first, first +
  // count).
  template <class Visit>
  void for_each_run(Index first, Index count, Visit visit) const {
    if (count_ == 1) return visit(first * stride(), count);
    Index inner = first % run_length();
    Index middle = first / run_length() % axes_[1].extent;
    Index outer = first / run_length() / axes_[1].extent;
    for (; count > 0; inner = 0) {
      const Index length = std::min(count, run_length() - inner);
      visit(inner * stride() + middle * axes_[1].stride + outer * axes_[2].stride, length);
      count -= length;
      if (++middle == axes_[1].extent) {
        middle = 0;
        ++outer;
      }
    }
  }

 private:
  struct Strided {
    Index extent, stride;
  };

  Index size_;
  Strided axes_[kMost];  // innermost first
  int count_ = 1;
};

}  // namespace xrt
