#include "runtime/tiling.h"

#include <limits>

namespace xrt {
namespace {

constexpr Index kDirectTileBytes = 256 << 10;  // when no stage needs a buffer
constexpr Index kFirstLevelBytes = 36 << 10;   // of a tile's operands together
constexpr Index kColumnBytes = 2 << 10;        // kReduceLanes of these fit the second-level cache
constexpr double kCachedUpTo = 1 << 20;        // bytes read and written by one thread
constexpr double kUncachedFrom = 32 << 20;     // bytes read and written: more than a last-level cache keeps
constexpr Index kTurnedTileBytes = 192 << 10;
constexpr Index kMostFolded = 256;

}  // namespace

bool Tiling::plan(const Loop& planned, const Operands& bound, Crew crew, bool in_cache) {
  loop = &planned;
  operands = &bound;
  Axes kept(bound.count());
  reduced.reset(bound.count());
  for (int i = 0; i < bound.rank(); ++i)
    ((loop->row_axes >> i & 1) != 0 ? reduced : kept).push(bound.axis(i));
  length = reduced.size();
  const Index count = kept.size();
  if (count == 0) return false;
  nanoseconds = static_cast<double>(count) * static_cast<double>(length) * loop->nanoseconds;
  threads = crew.threads_for(nanoseconds);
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
  // Streams that one stage reads in place need no Lookahead: their loads fetch ahead, if they must.
  const bool is_plain = loop->stages.size() == 1 && loop->row_axes == 0 &&
                        (rows.extent == 1 || (uncached && !buffers_a_stream()));
  const bool has_stages = buffered || loop->stages.size() > 1 || (uncached && loop->row_axes != 0);
  looks_ahead = has_stages &&
                (order == Order::tiles || (order == Order::by_columns && uncached && buffered)) &&
                !is_plain && !in_cache && nanoseconds > 100e3 && (loop->has_runs || !loop->has_row_kernel);
  for (int k = 0; uncached && !looks_ahead && k < bound.count(); ++k) {
    Route& route = routes[k];
    const bool advances = route.row != 0 || rows.extent == 1;
    if (loop->ports[k].role == Role::load && !route.buffered && route.mode == kStream && advances)
      route.mode = kUncached;
  }
  size_tiles(buffered, kept.rank() > 0);
  count_tiles(kept);
  if (looks_ahead && !transposing_) find_families();
  lay_out_scratch();
  return true;
}

// An axis along which some operand is adjacent while the columns jump through it.
int Tiling::crossing_axis(const Axes& axes) const {
  for (int k = 0; k < operands->count(); ++k) {
    const PortSpec& port = loop->ports[k];
    if (port.role == Role::raw || std::abs(cols.strides[k]) <= Index{4} * port.item) continue;
    for (int i = axes.rank() - 1; i >= 0; --i) {
      if (std::abs(axes[i].strides[k]) == port.item) return i;
    }
  }
  return -1;
}

void Tiling::shape_map(Axes& kept) {
  cols = kept.pop(operands->unit_axis());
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
  rows = kept.pop(operands->unit_axis());
}

void Tiling::shape_reduction(Axes& kept) {
  const Axis unit = operands->unit_axis();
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

bool Tiling::is_even(int port) const {
  Index expected = tile_cols * routes[port].col;
  for (int i = folded_.rank() - 1; i >= 0; expected *= folded_[i--].extent) {
    if (folded_[i].strides[port] != expected) return false;
  }
  return true;
}

// Where each of `count` elements of each segment lies. Returns the list's place among the offsets.
Index Tiling::list_offsets(int port, Index count) {
  const Index start = std::exchange(offsets_used_, offsets_used_ + segments * count);
  if (std::ssize(offsets) < offsets_used_) offsets.resize(offsets_used_);
  Index* table = offsets.data() + start;
  table[0] = 0;
  Index done = 1;
  const auto repeat = [&](Index extent, Index stride) {
    for (Index copy = 1; copy < extent; ++copy) {
      for (Index i = 0; i < done; ++i) table[copy * done + i] = table[i] + copy * stride;
    }
    done *= extent;
  };
  repeat(count, routes[port].col);
  for (int i = folded_.rank() - 1; i >= 0; --i) repeat(folded_[i].extent, folded_[i].strides[port]);
  return start;
}

// Returns whether any stage needs a buffer as large as the tile.
bool Tiling::choose_routes() {
  const Index strip = loop->backend->strip_bytes();
  const Index bytes = segments * tile_cols * loop->widest;
  const bool whole_cols = tile_cols == cols.extent;
  row_by_row = rows.extent == 1 || !whole_cols || bytes >= 4 * strip || (bytes & (strip - 1)) == 0 ||
               (transposing_ && bytes > strip) || loop->stages.empty();
  // Reducers and row kernels step from row to row themselves, so only what runs or casts touch has to be
  // packed.
  const bool others_step =
      loop->row_axes != 0 && (order == Order::tiles ? loop->has_row_kernel || !turns_rows()
                                                    : order == Order::by_columns && 4 * bytes >= strip);
  if (routes.size() < loop->ports.size()) routes.resize(loop->ports.size());
  bool any_buffered = false;
  for (int k = 0; k < std::ssize(loop->ports); ++k) {
    const PortSpec& port = loop->ports[k];
    Route& route = routes[k];
    const bool by_rows = row_by_row || (others_step && !port.is_flat);
    route = {0, 0, Route::kPacked, 0, 0, kStream, false, true, false, false};
    if (port.role > Role::raw) {
      const bool splat =
          port.role == Role::constant || (port.role == Role::spread && by_rows && port.may_splat);
      route.mode = splat ? kScalar : port.role == Role::temporary ? kStrip : kStream;
      route.buffered = route.mode == kStream;
      if (!route.buffered) route.pitch = port.role == Role::spread ? port.item : 0;
      any_buffered |= route.buffered;
      continue;
    }
    route.row = rows.strides[k];
    route.col = cols.extent <= 1 ? port.item : cols.strides[k];
    if (port.per_row) {
      route.buffered = order == Order::tiles && route.row != port.item;
      continue;
    }
    route.even = segments == 1 || is_even(k);
    route.picks = !route.even && port.role == Role::load && tile_cols * port.item < 32;
    if (!route.even || (port.role == Role::raw && segments > 1))
      route.offsets = list_offsets(k, route.picks ? tile_cols : 1);
    if (port.role == Role::raw) continue;
    const bool rows_follow = by_rows || route.row == segments * tile_cols * route.col;
    // Only a run's own stores can bypass the caches, and only if they are aligned.
    const bool streams_itself =
        port.write_only && (rows.extent == 1 || (route.row & (kCacheLine - 1)) == 0 || !by_rows);
    const bool via_buffer = uncached && port.role == Role::store && !streams_itself;
    if (!via_buffer && route.even && rows_follow &&
        (route.col == port.item || (route.col == 0 && port.may_splat))) {
      route.pitch = route.row;
      // A row that all rows read is worth a copy on a line's start, since a load across two lines costs two.
      if (route.row == 0 && route.col != 0 && by_rows && rows.extent >= 8 && bytes <= kTileBytes &&
          port.role == Role::load && reinterpret_cast<std::intptr_t>(operands->data(k)) % kCacheLine != 0) {
        route.buffered = true;
        continue;
      }
      route.mode = route.col == 0 ? kScalar : uncached && port.write_only ? kUncached : kStream;
      continue;
    }
    if (port.may_stride && route.even && rows_follow && route.col > 1 && route.col <= kWidestByteStride) {
      route.pitch = route.row;
      route.mode = static_cast<Mode>(route.col);
      continue;
    }
    route.buffered = any_buffered = true;
  }
  return any_buffered;
}

// As opposed to an operand that is broadcast within a tile.
bool Tiling::buffers_a_stream() const {
  return std::any_of(routes.begin(), routes.begin() + operands->count(),
                     [](const Route& route) { return route.buffered && route.row != 0 && route.col != 0; });
}

// In bytes of the widest operand.
Index Tiling::capacity(bool buffered) const {
  // From memory, both sides of a transposition need long runs, and the tile lives in the second-level cache.
  if (transposing_ && uncached && may_cut_columns()) return kTurnedTileBytes;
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
    room = std::min(room, (nanoseconds >= kLongestTask ? 8
                           : loop->stages.empty()      ? 2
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
  const int count = operands->count();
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
  for (int k = 0; family > 1 && k < operands->count(); ++k) {
    Route& route = routes[k];
    const Index read = family * segments * tile_cols * loop->ports[k].item;
    route.interleaved = route.row <= 2 * read && route.row * tile_rows <= kDirectTileBytes;
    for (int i = row_axis + 1; i < outer.rank(); ++i)
      route.interleaved &= outer[i].strides[k] > 0 && outer[i].strides[k] < route.row;
  }
}

void Tiling::lay_out_scratch() {
  // A run may pass a buffer's end by a strip. The extra line keeps buffers out of each other's cache sets.
  const Index margin = loop->backend->strip_bytes() + kCacheLine;
  const Index elements = tile_rows * segments * tile_cols;
  if (elements > std::numeric_limits<Index>::max() >> 20) throw std::bad_alloc();
  const auto lines = [](Index bytes) { return (bytes + kCacheLine - 1) & -kCacheLine; };
  scratch_bytes = 0;
  for (int k = 0; k < std::ssize(loop->ports); ++k) {
    const PortSpec& port = loop->ports[k];
    if (port.role == Role::constant) continue;
    routes[k].buffer = scratch_bytes;
    scratch_bytes += margin + (routes[k].buffered ? lines((port.per_row           ? tile_rows
                                                           : routes[k].pitch == 0 ? segments * tile_cols
                                                                                  : elements) *
                                                          port.item)
                                                  : 0);
  }
  spare = scratch_bytes;
  if (order != Order::tiles) {
    const Index depth = std::bit_width(static_cast<std::uint64_t>(length / kReduceChunk)) + 1;
    stack_bytes = lines(depth * kReduceLanes * (order == Order::by_columns ? tile_cols : 1) * loop->widest);
    for (const Stage& stage : loop->stages)
      scratch_bytes += stage.kind == StageKind::reduce ? stack_bytes : 0;
  } else if (loop->row_axes != 0) {
    const Index turned = turns_rows() ? 2 * elements * loop->widest : 0;
    scratch_bytes +=
        std::max(turned, loop->has_row_kernel ? row_scratch_bytes(length * loop->widest) : 0) + margin;
  }
}

}  // namespace xrt
