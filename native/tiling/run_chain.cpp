// Covers a tile with the strips of a chain (see kernels/elementwise/machine_code.h).
//
// A row is seldom a whole number of strips. Its last strip either overlaps the one before, and so computes
// some elements twice, or is copied to scratch and back. Either way, nothing outside an array is touched.
#include "tiling/executor.h"

namespace xrt {
namespace {

// Only a chain prefetches as it goes, which a predicate needs since it mostly reads.
bool is_single_op(const Frame& frame, const Stage& stage) {
  const Instruction& op = stage.single_op;
  if (op.handler == nullptr || frame.operands[op.out].mode == Mode::non_temporal) return false;
  return stage.single_op_bytes == frame.backend->vector_bytes ||
         (frame.operands[op.a].mode != Mode::prefetched && frame.operands[op.b].mode != Mode::prefetched);
}

// If so, an element that was computed twice would come from its own result.
bool writes_what_it_reads(const Frame& frame, const Stage& stage) {
  for (const int written : stage.writes) {
    for (const int read : stage.reads) {
      if (frame.operands[read].data == frame.operands[written].data) return true;
    }
  }
  return false;
}

// How many of a row's bytes are computed where they lie.
Index direct_bytes(const Frame& frame, const Stage& stage, Index bytes) {
  const Index strip = frame.backend->strip_bytes();
  const Index whole = bytes & -strip;
  if (whole == bytes) return bytes;
  // A single op's loop overlaps by less.
  const bool may_overlap = is_single_op(frame, stage) ? bytes >= stage.single_op_bytes : whole > 0;
  return may_overlap && !writes_what_it_reads(frame, stage) ? bytes : whole;
}

[[gnu::always_inline]] inline void run_direct(const Frame& frame, const Stage& stage, Index begin,
                                              Index end) {
  const Operand* operands = frame.operands.data();
  if (!is_single_op(frame, stage))
    return frame.backend->run_chain(stage.code.data(), std::ssize(stage.code), operands, begin, end,
                                    kStripVectors);
  const auto single_op = reinterpret_cast<SingleOpLoop>(stage.single_op.handler);
  const int shift = std::countr_zero(static_cast<unsigned>(frame.backend->vector_bytes));
  const Index least = stage.single_op_bytes;
  single_op(&stage.single_op, operands, begin, ((end - begin) & -least) >> shift);
  if (((end - begin) & (least - 1)) != 0) single_op(&stage.single_op, operands, end - least, least >> shift);
}

// Does the `rest` bytes from `begin` on as one strip, in the buffers of those operands that are in memory.
void run_last_strip(Frame& frame, const Stage& stage, Index begin, Index rest) {
  const Backend& backend = *frame.backend;
  Operand* operands = frame.operands.data();
  const std::size_t reads = stage.reads.size();
  const auto in_scratch = [&](const std::byte* data) {
    return static_cast<std::size_t>(data - frame.scratch.data()) <
           static_cast<std::size_t>(frame.scratch.size());
  };
  const int narrowing = std::countr_zero(static_cast<unsigned>(stage.item));
  for (std::size_t i = 0; i < stage.touched.size(); ++i) {
    const auto [k, item] = stage.touched[i];
    const Operand operand = frame.saved_operands[i] = operands[k];
    if (operand.mode == Mode::scalar || in_scratch(operand.data)) continue;
    std::byte* buffer = frame.addresses[k].buffer;
    operands[k] = {buffer, Mode::strip};
    if (i >= reads) continue;
    const int shift = item == 1 ? narrowing : 0;
    if (operand.mode == Mode::spaced_bytes) {
      const Index stride = operand.byte_stride;
      backend.copier(1).copy({buffer, 0, 1}, {operand.data + (begin >> shift) * stride, 0, stride}, 1,
                             rest >> shift);
    } else {
      backend.fill_strip(buffer, operand.data + (begin >> shift), rest >> shift);
    }
  }
  const Index vectors = ((rest - 1) >> std::countr_zero(static_cast<unsigned>(backend.vector_bytes))) + 1;
  backend.run_chain(stage.code.data(), std::ssize(stage.code), operands, begin, begin + backend.strip_bytes(),
                    vectors);
  for (std::size_t i = 0; i < stage.touched.size(); ++i) {
    const auto [k, item] = stage.touched[i];
    const int shift = item == 1 ? narrowing : 0;
    if (i >= reads && operands[k].mode == Mode::strip)
      backend.drain_strip(frame.saved_operands[i].data + (begin >> shift), operands[k].data, rest >> shift);
    operands[k] = frame.saved_operands[i];
  }
}

// Only aligned stores can be non-temporal. So if a row's result starts within a cache line, one strip goes
// first, and the rest overlap it from the next line on. Returns where they start.
Index run_to_alignment(const Frame& frame, const Stage& stage) {
  const auto [k, item] = stage.touched.back();
  const Operand& result = frame.operands[k];
  const Index strip = frame.backend->strip_bytes();
  const Index gap = -reinterpret_cast<std::intptr_t>(result.data) & (kCacheLine - 1);
  if (result.mode != Mode::non_temporal || item != stage.item || gap == 0 ||
      writes_what_it_reads(frame, stage))
    return 0;
  run_direct(frame, stage, 0, strip);
  return gap + strip - kCacheLine;
}

[[gnu::always_inline]] inline void run_row(Frame& frame, const Stage& stage, Index direct, Index bytes) {
  constexpr Index kPiece = TilePrefetcher::kPiece;
  const bool is_long = direct == bytes && bytes >= kPiece;
  Index done = is_long ? run_to_alignment(frame, stage) : 0;
  if (frame.prefetcher.is_active() && !stage.per_row) {
    for (; done + kPiece < direct; done += kPiece) {
      frame.prefetcher.advance(kPiece);
      run_direct(frame, stage, done, done + kPiece);
    }
    frame.prefetcher.advance(bytes - done);
  }
  if (done < direct) run_direct(frame, stage, done, direct);
  if (direct < bytes) run_last_strip(frame, stage, direct, bytes - direct);
}

}  // namespace

void run_chain_on(Frame& frame, const Stage& stage, Index bytes) {
  run_row(frame, stage, direct_bytes(frame, stage, bytes), bytes);
}

void run_chain(Frame& frame, const Stage& stage) {
  if (stage.per_row) return run_chain_on(frame, stage, frame.results * stage.item);
  const Index rows = frame.height;
  const Index bytes = frame.row_length * stage.item;
  if (!frame.plan->tile.row_by_row || rows == 1) return run_chain_on(frame, stage, rows * bytes);
  Frame::RowStep* const steps = frame.row_steps.data();
  Frame::RowStep* end = steps;
  for (const auto [k, item] : stage.touched) {
    if (const Index pitch = frame.pitch(k, item); pitch != 0) *end++ = {&frame.operands[k].data, pitch};
  }
  const Index direct = direct_bytes(frame, stage, bytes);
  for (Index r = rows; r > 0; --r) {
    run_row(frame, stage, direct, bytes);
    for (const Frame::RowStep* step = steps; step < end; ++step) *step->data += step->bytes;
  }
  for (const Frame::RowStep* step = steps; step < end; ++step) *step->data -= rows * step->bytes;
}

}  // namespace xrt
