#include "tiling/tile_prefetcher.h"

namespace xrt {

void TilePrefetcher::add_region(const std::byte* start, Index bytes, Index pitch, Index rows) {
  if (count_ == kMostRegions) return;
  const bool rows_touch = pitch >= 0 && pitch <= bytes + kCacheLine;
  if (rows_touch) bytes += pitch * (std::exchange(rows, 1) - 1);
  const Index lines = bytes / kCacheLine + 1;
  regions_[count_++] = {start, pitch, lines, rows, 0};
  lines_ += lines * rows;
}

// Each tile of a family prefetches its share of the stretch that the next family will read.
void TilePrefetcher::add_family_share(const Plan& plan, int operand, const std::byte* next,
                                      const Index* indices) {
  const Grid& grid = plan.grid;
  const Index family = plan.prefetch.family;
  Index member = 0;
  for (int i = grid.row_axis + 1; i < grid.axes.rank(); ++i) {
    member = member * grid.axes[i].extent + indices[i];
    next -= indices[i] * grid.axes[i].strides[operand];
  }
  const Index share = grid.axes[grid.row_axis].strides[operand] / family;
  add_region(next + (member == 0 ? family - 1 : family + member - 1) * share, share, 0, 1);
}

void TilePrefetcher::add_operand(const Plan& plan, int operand, const std::byte* next, const Index* indices) {
  const OperandPlan& at = plan.operands[operand];
  const Tile& tile = plan.tile;
  if (at.shared_by_family) return add_family_share(plan, operand, next, indices);
  const Index* offsets = plan.offsets + at.offsets;
  const bool is_even = at.spacing == Spacing::even;
  const Index cols = is_even ? tile.row_length() : tile.width;
  if (at.spacing == Spacing::by_element) {
    const auto [low, high] = std::minmax_element(offsets, offsets + tile.row_length());
    if (*high - *low < 16 * kCacheLine) add_region(next + *low, *high - *low, at.row, tile.height);
  } else if (at.col > 0 && at.col <= kCacheLine) {
    for (Index s = 0; s < (is_even ? 1 : tile.segments); ++s)
      add_region(next + (s == 0 ? 0 : offsets[s]), cols * at.col, at.row, tile.height);
  } else if (at.row > 0 && at.row <= kCacheLine) {
    add_region(next, tile.height * at.row, at.col, cols);
  }
}

}  // namespace xrt
