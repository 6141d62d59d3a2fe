// Moves a tile between memory and buffers, and does the tiles of a loop that only copies.
#include "tiling/executor.h"

namespace xrt {
namespace {

// Inlined, since copying a block that was just put together would wait for all earlier stores.
[[gnu::always_inline]] inline void read_tile(const Frame& frame, int operand, const Block& to) {
  const Plan& plan = *frame.plan;
  const OperandPlan& at = plan.operands[operand];
  const Copier& copier = frame.backend->copier(plan.loop.operands[operand].item);
  if (at.spacing == Spacing::even)
    return copier.copy({to.data, to.row, to.col}, frame.in_memory(operand), frame.height, frame.row_length);
  const Block from = frame.in_memory(operand);
  const Index* offsets = plan.offsets + at.offsets;
  if (at.spacing == Spacing::by_element)
    return copier.gather(to, from, offsets, frame.height, frame.row_length);
  const Index bytes = frame.width * to.col;
  if (at.col == to.col)
    return frame.backend->copy_segments(to, from, offsets, frame.height, plan.tile.segments, bytes);
  for (Index s = 0; s < plan.tile.segments; ++s)
    copier.copy({to.data + s * bytes, to.row, to.col}, frame.in_memory(operand, s), frame.height,
                frame.width);
}

// In pieces that end on cache lines, so that the prefetcher can advance between them.
void copy_non_temporal(Frame& frame, Block to, Block from, Index item) {
  constexpr Index kPiece = TilePrefetcher::kPiece;
  constexpr Index kRowsAhead = 4;
  const Index row_bytes = frame.row_length * item;
  const bool is_dense = to.row == row_bytes && from.row == row_bytes;
  const Index rows = is_dense ? 1 : frame.height;
  const Index bytes = is_dense ? frame.height * row_bytes : row_bytes;
  for (Index r = 0; r < rows; ++r, to.data += to.row, from.data += from.row) {
    // The partial lines at a row's ends get ordinary stores, which would wait for those lines to be read.
    for (const Index end : {Index{0}, bytes - 1}) prefetch_ahead(to.data + end, kRowsAhead * to.row);
    for (Index at = 0, stop = 0; at < bytes; at = stop) {
      stop = at + kPiece - (reinterpret_cast<std::intptr_t>(to.data + at) & (kCacheLine - 1));
      if (stop + kPiece / 2 > bytes) stop = bytes;
      frame.prefetcher.advance(stop - at);
      frame.backend->copy_non_temporal(to.data + at, from.data + at, stop - at);
    }
  }
}

}  // namespace

void fill_buffer(Frame& frame, int operand) {
  Frame::Addresses& of = frame.addresses[operand];
  // A broadcast operand is the same in tile after tile, and is laid out only once.
  if (of.held == of.tile && of.held_width == frame.width && of.held_height >= frame.height) return;
  of.held = of.tile;
  of.held_height = frame.height;
  of.held_width = frame.width;
  const OperandPlan& at = frame.plan->operands[operand];
  const int item = frame.plan->loop.operands[operand].item;
  if (at.buffering == Buffering::tile) return read_tile(frame, operand, frame.seen(operand, item));
  const Index count = at.buffering == Buffering::results ? frame.results : frame.row_length;
  frame.backend->copier(item).copy({of.buffer, 0, item}, {of.tile, 0, at.col}, 1, count);
}

void drain_buffer(Frame& frame, int operand) {
  const OperandPlan& at = frame.plan->operands[operand];
  const int item = frame.plan->loop.operands[operand].item;
  const Copier& copier = frame.backend->copier(item);
  const Block from = frame.seen(operand, item);
  const Block to = frame.in_memory(operand);
  if (at.buffering == Buffering::results) return copier.copy(to, from, 1, frame.results);
  if (at.drains_non_temporally) return copy_non_temporal(frame, to, from, item);
  if (at.spacing == Spacing::even) return copier.copy(to, from, frame.height, frame.row_length);
  for (Index s = 0; s < frame.plan->tile.segments; ++s) {
    copier.copy(frame.in_memory(operand, s), {from.data + s * frame.width * item, from.row, item},
                frame.height, frame.width);
  }
}

void copy_tile(Frame& frame) {
  const Method method = frame.plan->method;
  const Index item = frame.plan->loop.widest;
  if (method == Method::copy) return read_tile(frame, 0, frame.in_memory(1));
  if (method == Method::non_temporal_copy)
    return copy_non_temporal(frame, frame.in_memory(1), frame.in_memory(0), item);
  read_tile(frame, 0, frame.seen(1, item));
  drain_buffer(frame, 1);
}

}  // namespace xrt
