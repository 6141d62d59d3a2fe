// How a run of the accumulator machine covers a tile with strips.
#include "runtime/cursor.h"

namespace xrt {

void Cursor::run(const Stage& stage) {
  if (stage.per_row) return run_flat(stage, rows_ * stage.item);
  if (!tiling_->row_by_row || rows_ == 1) return run_flat(stage, rows_ * width_ * stage.item);
  Stride* const strides = strides_.data();
  Stride* end = strides;
  for (const auto [k, item] : stage.moving) {
    if (const Index bytes = pitch(k, item); bytes != 0) *end++ = {&operands_[k].data, bytes};
  }
  const Index bytes = width_ * stage.item;
  const Index direct = direct_bytes(stage, bytes);
  for (Index r = rows_; r > 0; --r) {
    run_span(stage, direct, bytes);
    for (const Stride* stride = strides; stride < end; ++stride) *stride->data += stride->bytes;
  }
  for (const Stride* stride = strides; stride < end; ++stride) *stride->data -= rows_ * stride->bytes;
}

void Cursor::run_flat(const Stage& stage, Index bytes) { run_span(stage, direct_bytes(stage, bytes), bytes); }

// How much can run where it lies. A last strip may overlap the one before, unless that is slow or wrong.
Index Cursor::direct_bytes(const Stage& stage, Index bytes) const {
  const Index strip = backend_->strip_bytes();
  const Index whole = bytes & -strip;
  if (is_single_op(stage) && bytes >= backend_->vector_bytes && !works_in_place(stage)) return bytes;
  if (whole == 0 || whole == bytes || (stage.is_heavy && 4 * (bytes - whole) <= 3 * strip)) return whole;
  return works_in_place(stage) ? whole : bytes;
}

[[gnu::always_inline]] inline void Cursor::run_direct(const Stage& stage, Index begin, Index end) {
  const Operand* operands = operands_.data();
  if (!is_single_op(stage))
    return backend_->run(stage.code.data(), std::ssize(stage.code), operands, begin, end, kStripVectors);
  const auto single_op = reinterpret_cast<SingleOpLoop>(stage.single_op.handler);
  const Index vector = backend_->vector_bytes;
  single_op(&stage.single_op, operands, begin,
            (end - begin) >> std::countr_zero(static_cast<unsigned>(vector)));
  if ((end & (vector - 1)) != 0) single_op(&stage.single_op, operands, end - vector, 1);
}

[[gnu::always_inline]] inline void Cursor::run_span(const Stage& stage, Index direct, Index bytes) {
  constexpr Index kPiece = 2048;
  Index done = 0;
  if (lookahead_.is_active() && !stage.per_row) {
    for (; done + kPiece < direct; done += kPiece) {
      lookahead_.advance(kPiece);
      run_direct(stage, done, done + kPiece);
    }
    lookahead_.advance(bytes - done);
  }
  if (done < direct) run_direct(stage, done, direct);
  if (direct < bytes) run_partial(stage, direct, bytes - direct);
}

bool Cursor::works_in_place(const Stage& stage) const {
  for (const int written : stage.writes) {
    for (const int read : stage.reads) {
      if (operands_[read].data == operands_[written].data) return true;
    }
  }
  return false;
}

// A last strip that cannot overlap the one before goes through the buffers of the operands in memory.
void Cursor::run_partial(const Stage& stage, Index whole, Index rest) {
  Operand* operands = operands_.data();
  const std::size_t reads = stage.reads.size();
  const auto in_scratch = [&](const std::byte* data) {
    return static_cast<std::size_t>(data - scratch_.data()) < static_cast<std::size_t>(scratch_.size());
  };
  const int narrowing = std::countr_zero(static_cast<unsigned>(stage.item));
  for (std::size_t i = 0; i < stage.moving.size(); ++i) {
    const auto [k, item] = stage.moving[i];
    const Operand operand = parked_[i] = operands[k];
    if (operand.mode == kScalar || in_scratch(operand.data)) continue;
    operands[k] = {buffer(k), kStrip};
    if (i >= reads) continue;
    const int shift = item == 1 ? narrowing : 0;
    if (operand.mode > 0 && operand.mode <= kWidestByteStride) {
      backend_->copier(1).copy({buffer(k), 0, 1},
                               {operand.data + (whole >> shift) * operand.mode, 0, operand.mode}, 1,
                               rest >> shift);
    } else {
      backend_->fill_strip(buffer(k), operand.data + (whole >> shift), rest >> shift);
    }
  }
  const Index vectors = ((rest - 1) >> std::countr_zero(static_cast<unsigned>(backend_->vector_bytes))) + 1;
  backend_->run(stage.code.data(), std::ssize(stage.code), operands, whole, whole + backend_->strip_bytes(),
                vectors);
  for (std::size_t i = 0; i < stage.moving.size(); ++i) {
    const auto [k, item] = stage.moving[i];
    const int shift = item == 1 ? narrowing : 0;
    if (i >= reads && operands[k].mode == kStrip)
      backend_->drain_strip(parked_[i].data + (whole >> shift), buffer(k), rest >> shift);
    operands[k] = parked_[i];
  }
}

}  // namespace xrt
