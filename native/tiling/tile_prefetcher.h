// Prefetches the next tile a little at a time, while the stages work on this one. It is told which memory
// that tile will read, and how many bytes the stages will go through. They then call `advance` after each
// piece.
#pragma once

#include "kernels/prefetch.h"
#include "tiling/plan.h"

namespace xrt {

class TilePrefetcher {
 public:
  // Stages call `advance` about this often, in bytes.
  static constexpr Index kPiece = 2048;

  void clear() { count_ = current_ = lines_ = rate_ = 0; }
  // `next` is where the operand starts in the next tile, whose place in the grid is `indices`.
  void add_operand(const Plan& plan, int operand, const std::byte* next, const Index* indices);
  void add_region(const std::byte* start, Index bytes, Index pitch, Index rows);
  // After the operands are added. All is prefetched by the time that stages have advanced so many bytes.
  void set_pace(Index bytes) {
    rate_ = count_ == 0 ? 0 : (lines_ << kRateBits) / std::max<Index>(bytes, 1) + 1;
  }

  [[nodiscard]] bool is_active() const { return rate_ != 0; }

  void advance(Index bytes) {
    for (Index due = (bytes * rate_ >> kRateBits) + 1; due > 0 && current_ < count_;) {
      Region& region = regions_[current_];
      const Index stop = std::min(region.lines, region.done + due);
      for (Index line = region.done; line < stop; ++line) prefetch_ahead(region.start, line * kCacheLine);
      due -= stop - std::exchange(region.done, stop);
      if (stop < region.lines) return;
      region.start += region.pitch;
      region.done = 0;
      if (--region.rows == 0) ++current_;
    }
  }

 private:
  static constexpr int kMostRegions = 16;
  static constexpr int kRateBits = 16;

  // Rows of cache lines. `done` counts those of the first row that have been prefetched.
  struct Region {
    const std::byte* start;
    Index pitch, lines, rows, done;
  };

  void add_family_share(const Plan& plan, int operand, const std::byte* next, const Index* indices);

  Region regions_[kMostRegions]{};
  Index count_ = 0, current_ = 0, lines_ = 0;
  Index rate_ = 0;  // lines for each byte that stages go through, in fixed point
};

}  // namespace xrt
