// What each kind of stage but a run does with a tile.
#include <cstring>

#include "runtime/cursor.h"
#include "runtime/step.h"

namespace xrt {

namespace {

template <class T>
void look_up(T* out, const T* table, const Index* places, Index count, Index length, int fault) {
  for (Index i = 0; i < count; ++i) out[i] = table[checked_index(places[i], length, fault)];
}

}  // namespace

void Cursor::cast(const Stage& stage) const {
  const Block from = seen(stage.reads[0], stage.source_item);
  const Block to = seen(stage.writes[0], stage.item);
  if (stage.per_row) return stage.cast(to.data, from.data, rows_);
  if (from.row == width_ * from.col && to.row == width_ * to.col)
    return stage.cast(to.data, from.data, rows_ * width_);
  for (Index r = 0; r < rows_; ++r) stage.cast(to.data + r * to.row, from.data + r * from.row, width_);
}

void Cursor::reduce(const Stage& stage, int reduction) {
  const int b = stage.reads.back();
  const bool is_scalar = operands_[b].mode == kScalar;
  ReduceInput in{seen(stage.reads[0], stage.item), seen(b, stage.item)};
  in.b.col = is_scalar ? 0 : stage.item;
  const Reducer& reducer = stage.reducer[is_scalar ? 1 : 0];
  if (tiling_->order == Order::by_columns) return reduce_columns(stage, reducer, in, stack(reduction));
  const bool is_flat = in.a.row == width_ * in.a.col && in.b.row == width_ * in.b.col;
  if (tiling_->order == Order::tiles) {
    std::byte* out = operands_[stage.writes[0]].data;
    if (tiling_->transposes_rows() && rows_ >= 32 && is_flat)
      return reduce_transposed(stage, reducer, in, out);
    return reduce_rows(reducer, in, out);
  }
  // A long row is fed as one column.
  for (Index r = 0, together = is_flat ? rows_ : 1; r < rows_; r += together) {
    const ReduceInput column{{in.a.data + r * in.a.row, in.a.col, 0},
                             {in.b.data + r * in.b.row, in.b.col, 0}};
    reducer.feed(stack(reduction), position_ + r * cols_, column, together * cols_, 1);
  }
}

void Cursor::reduce_columns(const Stage& stage, const Reducer& reducer, ReduceInput& in, std::byte* stack) {
  lookahead_.advance(rows_ * cols_ * stage.item);
  if (!tiling_->folds_at_once()) return reducer.feed(stack, position_, in, rows_, cols_);
  if (tiling_->uncached && !tiling_->looks_ahead && tiling_->outer.rank() > 0) {
    constexpr Index kLeastAhead = 2048;
    const Index step = tiling_->outer.back().strides[tiling_->loop->leader];
    in.ahead = step > 0 ? round_up(kLeastAhead, step) : 0;
  }
  reducer.columns(result_place(stage, stack), in, rows_, cols_);
}

void Cursor::reduce_transposed(const Stage& stage, const Reducer& reducer, const ReduceInput& in,
                               std::byte* out) const {
  const Index item = stage.item;
  std::byte* transposed = scratch_.data() + tiling_->spare;
  std::byte* terms = in.a.data;
  if (stage.summand != Summand::plain) {
    terms = transposed + rows_ * width_ * item;
    reducer.columns(terms, in, 1, rows_ * width_);
  }
  backend_->copier(item).copy({transposed, rows_ * item, item}, {terms, item, width_ * item}, width_, rows_);
  reducer.fold(out, transposed, width_, rows_);
}

void Cursor::reduce_rows(const Reducer& reducer, ReduceInput& in, std::byte* out) {
  if (!lookahead_.is_active()) return reducer.rows(out, in, rows_, width_);
  constexpr std::uint64_t kPiece = 4096;
  const Index row_bytes = width_ * in.a.col;
  const auto together = static_cast<Index>(std::bit_floor(kPiece / row_bytes | 1));
  for (Index r = 0; r < rows_; r += together) {
    const Index count = std::min(together, rows_ - r);
    lookahead_.advance(count * row_bytes);
    reducer.rows(out + r * in.a.col, in, count, width_);
    in.a.data += count * in.a.row;
    in.b.data += count * in.b.row;
  }
}

void Cursor::along_rows(const Stage& stage) const {
  const auto block = [&](int operand) { return operand < 0 ? Block{} : seen(operand, stage.item); };
  RowJob job = stage.row_job;
  job.out = block(stage.writes[0]);
  job.in = block(stage.reads[0]);
  job.addend = block(stage.addend);
  job.gain = block(stage.gain);
  job.bias = block(stage.bias);
  job.rows = rows_;
  job.length = width_;
  job.scratch = scratch_.data() + tiling_->spare;
  job.fetches_ahead = tiling_->uncached && !tiling_->looks_ahead;
  job.uncached = operands_[stage.writes[0]].mode == kUncached;
  const FloatKernels& kernels = backend_->for_floats(stage.item);
  (stage.kind == StageKind::softmax ? kernels.softmax : kernels.normalize)(job);
}

void Cursor::broadcast(const Stage& stage) {
  std::byte* values = operands_[stage.reads[0]].data;
  const int operand = stage.writes[0];
  if (!tiling_->routes[operand].buffered) {
    operands_[operand].data = values;
    return;
  }
  backend_->copier(stage.item).copy(seen(operand, stage.item), {values, stage.item, 0}, rows_, width_);
}

void Cursor::gather(const Stage& stage) const {
  const Index length = registers_[stage.length];
  const Index stride = registers_[stage.stride];
  const Block tile = seen(stage.writes[0], stage.item);
  const Index cols = cols_;
  const auto copy = [&]<class T>() {
    for (Index s = 0; s < tiling_->segments; ++s) {
      const Block table = in_memory(stage.reads[0], s);
      const Block index = in_memory(stage.reads[1], s);
      for (Index r = 0; r < rows_; ++r) {
        T* out = reinterpret_cast<T*>(tile.data + r * tile.row) + s * cols;
        const auto source = [&](Index c) {
          const Index wanted = *reinterpret_cast<const Index*>(index.data + r * index.row + c * index.col);
          return table.data + r * table.row + c * table.col +
                 checked_index(wanted, length, stage.fault) * stride;
        };
        if (index.col == 0 && table.col == sizeof(T) && cols >= 4) {
          std::memcpy(out, source(0), cols * sizeof(T));
        } else if (index.col == sizeof(Index) && table.col == 0 && stride == sizeof(T)) {
          look_up(out, reinterpret_cast<const T*>(table.data + r * table.row),
                  reinterpret_cast<const Index*>(index.data + r * index.row), cols, length, stage.fault);
        } else {
          for (Index c = 0; c < cols; ++c) out[c] = *reinterpret_cast<const T*>(source(c));
        }
      }
    }
  };
  for_each_type(Unsigned{}, [&]<class T>() {
    if (stage.item == sizeof(T)) copy.template operator()<T>();
  });
}

// The operand has strides of one byte from a made-up origin, so its addresses are its values.
void Cursor::iota(const Stage& stage) const {
  const Block tile = seen(stage.writes[0], stage.item);
  for (Index s = 0; s < tiling_->segments; ++s) {
    const Block counter = in_memory(stage.reads[0], s);
    for (Index r = 0; r < rows_; ++r) {
      Index* out = reinterpret_cast<Index*>(tile.data + r * tile.row) + s * cols_;
      Index value = reinterpret_cast<std::intptr_t>(counter.data) - Access::kCounterOrigin + r * counter.row;
      for (Index c = 0, cols = cols_; c < cols; ++c, value += counter.col) out[c] = value;
    }
  }
}

}  // namespace xrt
