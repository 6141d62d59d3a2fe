// The geometry that planners share: a tile's axes, its size, and the grid of tiles.
#include <limits>

#include "tiling/planning.h"

namespace xrt {
namespace {

// Innermost goes the axis along which some operand stays closest, so that its lines are still cached.
void sort_by_locality(Axes& axes, const Shape& shape, int operands, const Index* col_strides) {
  axes.sort_descending([&](const Axis& axis) {
    // Threads that took columns of a transposition would write to each other's cache lines.
    if (shape.transposed && axis.strides == col_strides) return Index{0};
    Index nearest = std::numeric_limits<Index>::max();
    for (int k = 0; k < operands; ++k) {
      const bool fills_tile =
          shape.cols.strides[k] != 0 && (shape.rows.strides[k] != 0 || shape.rows.extent == 1);
      if (axis.strides[k] != 0 && fills_tile) nearest = std::min(nearest, std::abs(axis.strides[k]));
    }
    return nearest;
  });
}

// For tiles that lie along one axis: the least that a thread's share may differ by.
Grain fine_grain(const Work& work, const Tile& tile, bool may_cut_columns) {
  const Index strip = work.loop.backend->strip_bytes() >> work.widest_log2();
  if (tile.rows.extent == 1 && may_cut_columns) return {1, std::min(strip, tile.width)};
  if (tile.width < tile.cols.extent) return {tile.height, tile.width};
  return {1, tile.width};
}

// Whether a chain on narrow lanes would have to copy each row into a strip, and leave most of that empty.
bool starves_a_chain(const Loop& loop, Index row_length) {
  return std::ranges::any_of(loop.stages, [&](const Stage& stage) {
    const Index bytes = row_length * stage.item;
    return stage.kind == StageKind::chain && !stage.per_row && 2 * bytes <= loop.backend->strip_bytes() &&
           (stage.single_op.handler == nullptr || bytes < stage.single_op_bytes);
  });
}

}  // namespace

int find_transposed_axis(const Work& work, const Axis& cols, const Axes& axes) {
  for (int k = 0; axes.rank() > 0 && k < work.nest.count(); ++k) {
    const OperandSpec& spec = work.loop.operands[k];
    if (spec.role == Role::raw || std::abs(cols.strides[k]) <= Index{4} * spec.item) continue;
    for (int i = axes.rank() - 1; i >= 0; --i) {
      if (std::abs(axes[i].strides[k]) == spec.item) return i;
    }
  }
  return -1;
}

int choose_long_axis(const Axes& kept, Index length, Index fewest) {
  int best = kept.rank() - 1;
  for (int i = best - 1; i >= 0 && kept[best].extent * length < fewest; --i) {
    if (kept[i].extent > 4 * kept[best].extent) best = i;
  }
  return best;
}

Shape shape_elementwise(const Work& work) {
  Shape shape(work);
  Axes& outer = shape.outer;
  shape.cols = outer.pop(work.nest.unit_axis());
  shape.width = shape.cols.extent;
  if (const int across = shape.width >= 16 ? find_transposed_axis(work, shape.cols, outer) : -1;
      across >= 0) {
    shape.transposed = true;
    shape.rows = outer.take(across);
    return shape;
  }
  int first = outer.rank();
  for (Index length = shape.width; first > 1 && length * outer[first - 1].extent <= kMostInSegments; --first)
    length *= outer[first - 1].extent;
  while (first < outer.rank()) shape.segments.push(outer.take(first));
  shape.rows = outer.pop(work.nest.unit_axis());
  return shape;
}

Tile whole_tile(const Work& work, const Shape& shape) {
  const Index segments = shape.segments.size();
  const Index strip = work.loop.backend->strip_bytes();
  const Index bytes = segments * shape.width * work.loop.widest;
  // Rows that would waste much of their last strip are packed end to end instead.
  const bool wastes_strips =
      (bytes & (strip - 1)) != 0 && (shape.transposed ? bytes < strip : bytes < 4 * strip);
  const bool packs_rows = (wastes_strips || starves_a_chain(work.loop, segments * shape.width)) &&
                          shape.rows.extent > 1 && shape.width == shape.cols.extent;
  return {shape.rows, shape.cols, shape.rows.extent, shape.width, segments, shape.transposed, !packs_rows};
}

Tile cut_tile(const Work& work, Tile tile, Index budget, bool may_cut_columns) {
  const int shift = work.widest_log2();
  if (work.threads == 1 && tile.height * tile.row_length() <= work.budgets.tile() >> shift) return tile;
  const Index strip = work.loop.backend->strip_bytes() >> shift;
  Index room = budget >> shift;
  if (tile.transposed) {
    // The transposed operand is adjacent down the rows, so there must be enough to use its cache lines whole.
    const Index lines = work.from_memory && may_cut_columns ? 8 : 2;
    const Index fewest_rows = std::min(tile.height, std::max<Index>(lines * kCacheLine >> shift, 16));
    if (may_cut_columns && tile.row_by_row)
      tile.width = std::min(tile.width, std::max(room / fewest_rows / strip, Index{1}) * strip);
    room = std::max(room, tile.row_length() * fewest_rows);
  } else if (may_cut_columns) {
    tile.width = std::min(tile.width, room);
  }
  const Index row_length = std::max<Index>(tile.row_length(), 1);
  if (tile.height * row_length <= room) return tile;
  tile.height = std::max<Index>(room / row_length, 1);
  // Rounded down to whole strips, whole squares of a transposition, and whole rounds of a reduction's lanes.
  if (tile.height > kReduceLanes) {
    tile.height &= -(tile.height > strip ? std::max(strip, kReduceLanes) : kReduceLanes);
  } else if (work.from_memory && !tile.row_by_row && work.loop.row_axes == 0) {
    // Only tiles that start on a whole vector can be stored non-temporally.
    tile.height = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tile.height)));
  }
  return tile;
}

Cut cut_for_threads(const Work& work, const Shape& shape, const Tile& whole, Index budget, Index short_share,
                    bool may_cut_columns) {
  const bool is_linear = shape.outer.rank() == 0 && !shape.transposed;
  const bool has_fine_grain = work.threads > 1 && is_linear && !work.from_memory;
  if (work.threads > 1 && !has_fine_grain) {
    // Threads take whole tiles, so each needs several.
    const auto share =
        static_cast<Index>(std::min(work.elements * work.loop.widest / (4 * work.threads), 1e18));
    budget = std::min(budget, std::max(share & -short_share, short_share));
    if (!work.from_memory)
      budget = std::min(budget, work.nanoseconds < kLongestTask ? short_share : 8 * work.budgets.tile());
  }
  const Tile tile = cut_tile(work, whole, budget, may_cut_columns);
  return {tile, has_fine_grain ? fine_grain(work, tile, may_cut_columns) : Grain{tile.height, tile.width}};
}

Grid make_grid(const Work& work, Method method, const Shape& shape, Grain grain, PlanMemory& memory) {
  Grid grid;
  grid.axes = shape.outer;
  grid.grain = grain;
  const bool cuts_rows = grain.rows < shape.rows.extent;
  const bool cuts_cols = grain.cols < shape.cols.extent;
  if (!cuts_rows && !cuts_cols && grid.axes.rank() <= 1) return grid;
  const int count = work.nest.count();
  if (std::ssize(memory.grid_strides) < Index{2} * count) memory.grid_strides.resize(Index{2} * count);
  Index* row_strides = memory.grid_strides.data();
  Index* col_strides = row_strides + count;
  for (int k = 0; k < count; ++k) {
    row_strides[k] = shape.rows.strides[k] * grain.rows;
    col_strides[k] = shape.cols.strides[k] * grain.cols;
  }
  if (cuts_rows) grid.axes.push({ceil_div(shape.rows.extent, grain.rows), row_strides});
  if (cuts_cols) grid.axes.push({ceil_div(shape.cols.extent, grain.cols), col_strides});
  // If the operands stay in the threads' caches anyway, the output's order leaves each one stretch of it.
  const bool keeps_order = work.threads > 1 && !shape.transposed && method < Method::short_columns &&
                           work.bytes < static_cast<double>(work.budgets.private_caches(work.threads));
  if (!keeps_order) sort_by_locality(grid.axes, shape, count, col_strides);
  for (int i = 0; i < grid.axes.rank(); ++i) {
    if (grid.axes[i].strides == row_strides) grid.row_axis = i;
    if (grid.axes[i].strides == col_strides) grid.col_axis = i;
  }
  return grid;
}

}  // namespace xrt
