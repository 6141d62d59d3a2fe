#include "runtime/tiling.h"

#include <limits>

namespace xrt {
namespace {

constexpr Index kDirectTileBytes = 256 << 10;  // when no stage needs a buffer
constexpr Index kFirstLevelBytes = 36 << 10;   // of a tile's operands together
constexpr Index kColumnBytes = 2 << 10;        // kReduceLanes of these fit the second-level cache
constexpr double kCachedUpTo = 1 << 20;        // bytes read and written by one thread
constexpr double kUncachedFrom = 32 << 20;     // bytes read and written: more than a last-level cache keeps
constexpr Index kTransposedTileBytes = 192 << 10;
constexpr Index kMostFolded = 256;

}  // namespace

bool Tiling::plan(const Loop& planned, const LoopNest& bound, Team team, bool in_cache) {
  loop = &planned;
  nest = &bound;
  Axes kept(bound.count());
  reduced.reset(bound.count());
  for (int i = 0; i < bound.rank(); ++i)
    ((loop->row_axes >> i & 1) != 0 ? reduced : kept).push(bound.axis(i));
  length = reduced.size();
  const Index count = kept.size();
  if (count == 0) return false;
  nanoseconds = static_cast<double>(count) * static_cast<double>(length) * loop->nanoseconds;
  threads = team.threads_for(nanoseconds);
  if (kept.rank() > 1) {
    kept.follow(loop->leader);
    kept.merge();
  }
  order = Order::tiles;
  folded_.reset(bound.count());
  offsets_used_ = 0;
  transposing_ = false;
  if (loop->row_axes == 0 && !loop->needs_whole_rows) {
    shape_map(kept);
  } else {
    shape_reduction(kept);
  }
  segments = folded_.size();
  traffic_ = static_cast<double>(count) * static_cast<double>(length) * loop->traffic;
  uncached = !in_cache && traffic_ > kUncachedFrom;
  const bool buffered = choose_routes();
  looks_ahead = !in_cache && gains_from_lookahead(buffered);
  if (uncached && !looks_ahead) let_loads_fetch();
  size_tiles(buffered, kept.rank() > 0);
  count_tiles(kept);
  if (looks_ahead && !transposing_) find_families();
  lay_out_scratch();
  return true;
}

// An axis along which some operand is adjacent while the columns jump through it.
int Tiling::crossing_axis(const Axes& axes) const {
  for (int k = 0; k < nest->count(); ++k) {
    const OperandSpec& operand = loop->operands[k];
    if (operand.role == Role::raw || std::abs(cols.strides[k]) <= Index{4} * operand.item) continue;
    for (int i = axes.rank() - 1; i >= 0; --i) {
      if (std::abs(axes[i].strides[k]) == operand.item) return i;
    }
  }
  return -1;
}

void Tiling::shape_map(Axes& kept) {
  cols = kept.pop(nest->unit_axis());
  tile_cols = cols.extent;
  if (const int across = cols.extent >= 16 ? crossing_axis(kept) : -1; across >= 0) {
    transposing_ = true;
    rows = kept.take(across);
    return;
  }
  int first = kept.rank();
  for (Index width = cols.extent; first > 1 && width * kept[first - 1].extent <= kMostFolded; --first) {
    width *= kept[first - 1].extent;
  }
  while (first < kept.rank()) folded_.push(kept.take(first));
  rows = kept.pop(nest->unit_axis());
}

void Tiling::shape_reduction(Axes& kept) {
  const Axis unit = nest->unit_axis();
  if (reduced.rank() > 1) {
    reduced.follow(loop->leader);
    reduced.merge();
  }
  if (!loop->needs_whole_rows && length > 1) {
    const Index across = kept.rank() > 0 ? std::abs(kept.back().strides[loop->leader]) : 0;
    const Index longest =
        (loop->stages.size() == 1 && reduced.rank() == 1 ? 16 : 2) * kTileBytes / loop->widest;
    if (across != 0 && across < std::abs(reduced.back().strides[loop->leader])) {
      order = Order::by_columns;
      cols = kept.pop(unit);
      rows = reduced.pop(unit);
      // With too few chunks to go round, threads take columns.
      const Index takers = kept.size() * ceil_div(length, kReduceChunk) < 2 * threads ? threads : 1;
      const Index pieces = round_up(ceil_div(cols.extent, kColumnBytes / loop->widest), takers);
      tile_cols =
          std::min(cols.extent, round_up(ceil_div(cols.extent, pieces), 4 * kCacheLine / loop->widest));
      return;
    }
    if (length > longest) {
      order = Order::long_rows;
      cols = reduced.pop(unit);
      rows = reduced.pop(unit);
      tile_cols = cols.extent;
      return;
    }
  }
  cols = length == 0 ? Axis{0, unit.strides} : reduced.pop(unit);
  tile_cols = cols.extent;
  for (int i = 0; length > 0 && i < reduced.rank(); ++i) folded_.push(reduced[i]);
  const int across = crossing_axis(kept);
  transposing_ = across >= 0 && length <= kTileBytes;
  if (transposing_) {
    rows = kept.take(across);
    return;
  }
  // A tile of a few short rows would be all overhead, so an outer axis may give the rows instead.
  int best = kept.rank() - 1;
  for (int i = best - 1; i >= 0 && kept[best].extent * length < kMostFolded / 2; --i) {
    if (kept[i].extent > 4 * kept[best].extent) best = i;
  }
  rows = best < 0 ? unit : kept.take(best);
}

// In bytes of the widest operand.
Index Tiling::capacity(bool buffered) const {
  // From memory, both sides of a transposition need long runs, and the tile lives in the second-level cache.
  if (transposing_ && uncached && may_cut_columns()) return kTransposedTileBytes;
  if (loop->stages.empty()) {
    // Runs of adjacent elements are copied in one pass, which no cache has to hold.
    const bool joins = routes[0].col == loop->widest && !routes[0].picks && segments > 1;
    if (!buffered || (joins && !routes[1].buffered)) return kDirectTileBytes;
    return (uncached && joins ? 4 : uncached || !routes[1].buffered ? 2 : 1) * kTileBytes;
  }
  if (looks_ahead && order == Order::by_columns) return kTileBytes;
  if (!buffered && !looks_ahead && (loop->stages.size() == 1 || order != Order::tiles))
    return kDirectTileBytes;
  // Gathering takes one operand at a time, and the processor needs a long run of each to fetch ahead.
  if (uncached && !looks_ahead && rows.extent == 1 && order == Order::tiles) return 4 * kTileBytes;
  return std::max(kTileBytes,
                  std::min(kFirstLevelBytes * loop->widest / std::max(loop->footprint, 1), 4 * kTileBytes) &
                      -(kTileBytes / 2));
}

void Tiling::size_tiles(bool buffered, bool has_outer_axes) {
  row_grain = tile_rows = rows.extent;
  col_grain = tile_cols;
  if (threads == 1 && rows.extent * segments * tile_cols * loop->widest <= kTileBytes) return;
  const int shift = std::countr_zero(static_cast<unsigned>(loop->widest));
  const Index strip = loop->backend->strip_bytes() >> shift;
  const bool may_cut = may_cut_columns();
  const bool is_shared = threads > 1 && order == Order::tiles && !uncached;
  const bool is_linear = !has_outer_axes && !transposing_ && order == Order::tiles;
  Index room = capacity(buffered) >> shift;
  // Threads take whole tiles, unless those lie along one axis.
  if (is_shared && !is_linear)
    room = std::min(room, (nanoseconds >= kLongestTask             ? 8
                           : loop->stages.empty() && !transposing_ ? 2
                                                                   : 1) *
                                  kTileBytes >>
                              shift);
  if (transposing_) {
    const Index fewest_rows =
        std::min(rows.extent, std::max<Index>((uncached && may_cut ? 512 : 128) >> shift, 16));
    if (may_cut && row_by_row)
      tile_cols = std::min(tile_cols, std::max(room / fewest_rows / strip, Index{1}) * strip);
    room = std::max(room, segments * tile_cols * fewest_rows);
  } else if (may_cut && tile_cols > room) {
    tile_cols = room;
  }
  const Index width = std::max<Index>(segments * tile_cols, 1);
  tile_rows = rows.extent * width <= room ? rows.extent : std::max<Index>(room / width, 1);
  // Whole strips, whole squares of a transposition and whole rounds of a reduction's lanes.
  if (tile_rows < rows.extent && tile_rows > 32)
    tile_rows -= tile_rows % (tile_rows > strip ? std::max<Index>(strip, 32) : 32);
  row_grain = tile_rows;
  col_grain = tile_cols;
  if (!is_shared || !is_linear) return;
  if (rows.extent == 1 && may_cut) {
    col_grain = std::min(strip, tile_cols);
  } else if (tile_cols == cols.extent) {
    // A share had best start on a line.
    const Index aligned =
        kCacheLine >> std::countr_zero(static_cast<std::uint64_t>(width << shift | kCacheLine));
    row_grain = 16 * aligned <= rows.extent && aligned <= tile_rows ? aligned : 1;
  }
}

void Tiling::count_tiles(const Axes& kept) {
  const int count = nest->count();
  outer.reset(count);
  for (int i = 0; i < kept.rank(); ++i) outer.push(kept[i]);
  row_axis = col_axis = -1;
  const bool cut_rows = order == Order::tiles && row_grain < rows.extent;
  const bool cut_cols = order != Order::long_rows && col_grain < cols.extent;
  if (!cut_rows && !cut_cols && outer.rank() <= 1) return;
  if (std::ssize(tile_strides_) < Index{2} * count) tile_strides_.resize(Index{2} * count);
  Index* row_strides = tile_strides_.data();
  Index* col_strides = row_strides + count;
  for (int k = 0; k < count; ++k) {
    row_strides[k] = rows.strides[k] * row_grain;
    col_strides[k] = cols.strides[k] * col_grain;
  }
  if (cut_rows) outer.push({ceil_div(rows.extent, row_grain), row_strides});
  if (cut_cols) outer.push({ceil_div(cols.extent, col_grain), col_strides});
  // If the operands stay in cache anyway, the output's order leaves each thread one stretch of it.
  const bool is_cached =
      threads > 1 && !transposing_ && order == Order::tiles && traffic_ < kCachedUpTo * threads;
  // Innermost goes the axis along which some operand stays closest, while its lines are still cached.
  if (!is_cached)
    outer.sort_descending([&](const Axis& axis) {
      Index nearest = std::numeric_limits<Index>::max();
      // Threads that took columns of a transposition would write to each other's lines.
      if (transposing_ && axis.strides == col_strides) return Index{0};
      for (int k = 0; k < count; ++k) {
        const bool fills_tile = cols.strides[k] != 0 && (rows.strides[k] != 0 || rows.extent == 1);
        if (axis.strides[k] != 0 && fills_tile) nearest = std::min(nearest, std::abs(axis.strides[k]));
      }
      return nearest;
    });
  for (int i = 0; i < outer.rank(); ++i) {
    if (outer[i].strides == row_strides) row_axis = i;
    if (outer[i].strides == col_strides) col_axis = i;
  }
}

void Tiling::find_families() {
  if (row_axis < 0 || col_axis >= 0) return;
  family = 1;
  for (int i = row_axis + 1; i < outer.rank(); ++i) family *= outer[i].extent;
  for (int k = 0; family > 1 && k < nest->count(); ++k) {
    Route& route = routes[k];
    const Index read = family * segments * tile_cols * loop->operands[k].item;
    route.interleaved = route.row <= 2 * read && route.row * tile_rows <= kDirectTileBytes;
    for (int i = row_axis + 1; i < outer.rank(); ++i)
      route.interleaved &= outer[i].strides[k] > 0 && outer[i].strides[k] < route.row;
  }
}

}  // namespace xrt
