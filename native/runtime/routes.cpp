// The part of a tiling that says how each operand meets its operand: in place, as a scalar, or through a
// buffer.
#include <limits>

#include "runtime/tiling.h"

namespace xrt {

bool Tiling::is_even(int operand) const {
  Index expected = tile_cols * routes[operand].col;
  for (int i = folded_.rank() - 1; i >= 0; expected *= folded_[i--].extent) {
    if (folded_[i].strides[operand] != expected) return false;
  }
  return true;
}

// Where each of `count` elements of each segment lies. Returns the list's place among the offsets.
Index Tiling::list_offsets(int operand, Index count) {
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
  repeat(count, routes[operand].col);
  for (int i = folded_.rank() - 1; i >= 0; --i) repeat(folded_[i].extent, folded_[i].strides[operand]);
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
      loop->row_axes != 0 && (order == Order::tiles ? loop->has_row_kernel || !transposes_rows()
                                                    : order == Order::by_columns && 4 * bytes >= strip);
  if (routes.size() < loop->operands.size()) routes.resize(loop->operands.size());
  bool any_buffered = false;
  for (int k = 0; k < std::ssize(loop->operands); ++k) {
    const OperandSpec& operand = loop->operands[k];
    Route& route = routes[k];
    const bool by_rows = row_by_row || (others_step && !operand.is_flat);
    route = {0, 0, Route::kPacked, 0, 0, kStream, false, true, false, false};
    if (operand.role > Role::raw) {
      const bool splat =
          operand.role == Role::constant || (operand.role == Role::broadcast && by_rows && operand.may_splat);
      route.mode = splat ? kScalar : operand.role == Role::temporary ? kStrip : kStream;
      route.buffered = route.mode == kStream;
      if (!route.buffered) route.pitch = operand.role == Role::broadcast ? operand.item : 0;
      any_buffered |= route.buffered;
      continue;
    }
    route.row = rows.strides[k];
    route.col = cols.extent <= 1 ? operand.item : cols.strides[k];
    if (operand.per_row) {
      route.buffered = order == Order::tiles && route.row != operand.item;
      continue;
    }
    route.even = segments == 1 || is_even(k);
    route.picks = !route.even && operand.role == Role::load && tile_cols * operand.item < 32;
    if (!route.even || (operand.role == Role::raw && segments > 1))
      route.offsets = list_offsets(k, route.picks ? tile_cols : 1);
    if (operand.role != Role::raw && !route_by_rows(k, by_rows)) route.buffered = any_buffered = true;
  }
  return any_buffered;
}

// Lets stages step through the operand's own rows, if they can.
bool Tiling::route_by_rows(int k, bool may_have_gaps) {
  const OperandSpec& operand = loop->operands[k];
  Route& route = routes[k];
  const Index width = segments * tile_cols;
  if (!route.even || (!may_have_gaps && route.row != width * route.col)) return false;
  // Only a stage's own stores can bypass the caches, and only if they are aligned.
  const bool streams_itself =
      operand.write_only && (rows.extent == 1 || (route.row & (kCacheLine - 1)) == 0 || !may_have_gaps);
  if (uncached && operand.role == Role::store && !streams_itself) return false;
  if (route.col == operand.item) {
    route.mode = uncached && operand.write_only ? kUncached : kStream;
    // A row that all rows read is worth a copy at a line's start, since a load across two lines costs two.
    route.buffered = route.row == 0 && rows.extent >= 8 && operand.role == Role::load &&
                     width * loop->widest <= kTileBytes &&
                     reinterpret_cast<std::intptr_t>(nest->data(k)) % kCacheLine != 0;
  } else if (route.col == 0 && operand.may_splat) {
    route.mode = kScalar;
  } else if (operand.may_stride && route.col > 1 && route.col <= kWidestByteStride) {
    route.mode = static_cast<Mode>(route.col);
  } else {
    return false;
  }
  route.pitch = route.row;
  return true;
}

// As opposed to an operand that is broadcast within a tile.
bool Tiling::buffers_a_stream() const {
  return std::any_of(routes.begin(), routes.begin() + nest->count(),
                     [](const Route& route) { return route.buffered && route.row != 0 && route.col != 0; });
}

// Runs that read in place, row kernels and direct reductions down columns all do better on their own.
bool Tiling::gains_from_lookahead(bool buffered) const {
  if (nanoseconds <= kLongestTask || (loop->has_row_kernel && !loop->has_chains)) return false;
  if (order != Order::tiles) return order == Order::by_columns && uncached && buffered;
  if (loop->stages.size() > 1) return true;
  if (loop->row_axes != 0) return buffered || uncached;
  return buffered && (loop->stages.empty() || (rows.extent > 1 && (!uncached || buffers_a_stream())));
}

void Tiling::let_loads_fetch() {
  for (int k = 0; k < nest->count(); ++k) {
    Route& route = routes[k];
    const bool advances = route.row != 0 || rows.extent == 1;
    if (loop->operands[k].role == Role::load && !route.buffered && route.mode == kStream && advances)
      route.mode = kUncached;
  }
}

void Tiling::lay_out_scratch() {
  // A run may pass a buffer's end by a strip. The extra line keeps buffers out of each other's cache sets.
  const Index margin = loop->backend->strip_bytes() + kCacheLine;
  const Index elements = tile_rows * segments * tile_cols;
  if (elements > std::numeric_limits<Index>::max() >> 20) throw std::bad_alloc();
  const auto lines = [](Index bytes) { return (bytes + kCacheLine - 1) & -kCacheLine; };
  scratch_bytes = 0;
  for (int k = 0; k < std::ssize(loop->operands); ++k) {
    const OperandSpec& operand = loop->operands[k];
    if (operand.role == Role::constant) continue;
    routes[k].buffer = scratch_bytes;
    scratch_bytes += margin + (routes[k].buffered ? lines((operand.per_row        ? tile_rows
                                                           : routes[k].pitch == 0 ? segments * tile_cols
                                                                                  : elements) *
                                                          operand.item)
                                                  : 0);
  }
  spare = scratch_bytes;
  if (order != Order::tiles) {
    const Index depth = std::bit_width(static_cast<std::uint64_t>(length / kReduceChunk)) + 1;
    stack_bytes = lines(depth * kReduceLanes * (order == Order::by_columns ? tile_cols : 1) * loop->widest);
    for (const Stage& stage : loop->stages)
      scratch_bytes += stage.kind == StageKind::reduce ? stack_bytes : 0;
  } else if (loop->row_axes != 0) {
    const Index transposed = transposes_rows() ? 2 * elements * loop->widest : 0;
    scratch_bytes +=
        std::max(transposed, loop->has_row_kernel ? row_scratch_bytes(length * loop->widest) : 0) + margin;
  }
}

}  // namespace xrt
