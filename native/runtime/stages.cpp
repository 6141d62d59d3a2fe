// What each kind of stage does with a tile.
#include <cstring>

#include "runtime/cursor.h"
#include "runtime/step.h"

namespace xrt {

namespace {

template <class T>
void look_up(T* out, const T* table, const Index* places, Index count, Index length, int tag) {
  for (Index i = 0; i < count; ++i) out[i] = table[checked_index(places[i], length, tag)];
}

}  // namespace

void Cursor::run(const Stage& stage) {
  if (stage.per_row) return run_flat(stage, rows_ * stage.item);
  if (!tiling_->row_by_row || rows_ == 1) return run_flat(stage, rows_ * width_ * stage.item);
  Stride* const strides = strides_.data();
  Stride* end = strides;
  for (const auto [k, item] : stage.moving) {
    if (const Index bytes = pitch(k, item); bytes != 0) *end++ = {&ports_[k].data, bytes};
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
  if (sweeps(stage) && bytes >= backend_->vector_bytes && !works_in_place(stage)) return bytes;
  if (whole == 0 || whole == bytes || (stage.is_heavy && 4 * (bytes - whole) <= 3 * strip)) return whole;
  return works_in_place(stage) ? whole : bytes;
}

[[gnu::always_inline]] inline void Cursor::run_direct(const Stage& stage, Index begin, Index end) {
  const Port* ports = ports_.data();
  if (!sweeps(stage))
    return backend_->run(stage.code.data(), std::ssize(stage.code), ports, begin, end, kStripVectors);
  const auto sweep = reinterpret_cast<Sweep>(stage.sweep.handler);
  const Index vector = backend_->vector_bytes;
  sweep(&stage.sweep, ports, begin, (end - begin) >> std::countr_zero(static_cast<unsigned>(vector)));
  if ((end & (vector - 1)) != 0) sweep(&stage.sweep, ports, end - vector, 1);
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
      if (ports_[read].data == ports_[written].data) return true;
    }
  }
  return false;
}

// A last strip that cannot overlap the one before goes through the buffers of the operands in memory.
void Cursor::run_partial(const Stage& stage, Index whole, Index rest) {
  Port* ports = ports_.data();
  const std::size_t reads = stage.reads.size();
  const auto in_scratch = [&](const std::byte* data) {
    return static_cast<std::size_t>(data - scratch_.data()) < static_cast<std::size_t>(scratch_.size());
  };
  const int narrowing = std::countr_zero(static_cast<unsigned>(stage.item));
  for (std::size_t i = 0; i < stage.moving.size(); ++i) {
    const auto [k, item] = stage.moving[i];
    const Port port = parked_[i] = ports[k];
    if (port.mode == kScalar || in_scratch(port.data)) continue;
    ports[k] = {buffer(k), kStrip};
    if (i >= reads) continue;
    const int shift = item == 1 ? narrowing : 0;
    if (port.mode > 0 && port.mode <= kWidestByteStride) {
      backend_->mover(1).copy({buffer(k), 0, 1}, {port.data + (whole >> shift) * port.mode, 0, port.mode}, 1,
                              rest >> shift);
    } else {
      backend_->fill_strip(buffer(k), port.data + (whole >> shift), rest >> shift);
    }
  }
  const Index vectors = ((rest - 1) >> std::countr_zero(static_cast<unsigned>(backend_->vector_bytes))) + 1;
  backend_->run(stage.code.data(), std::ssize(stage.code), ports, whole, whole + backend_->strip_bytes(),
                vectors);
  for (std::size_t i = 0; i < stage.moving.size(); ++i) {
    const auto [k, item] = stage.moving[i];
    const int shift = item == 1 ? narrowing : 0;
    if (i >= reads && ports[k].mode == kStrip)
      backend_->drain_strip(parked_[i].data + (whole >> shift), buffer(k), rest >> shift);
    ports[k] = parked_[i];
  }
}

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
  Terms in{seen(stage.reads[0], stage.item), seen(b, stage.item)};
  const bool is_scalar = ports_[b].mode == kScalar;
  const Reducer& reducer = stage.reducer[is_scalar ? 1 : 0];
  const Index b_step = is_scalar ? 0 : stage.item;
  const bool is_flat = in.a.row == width_ * stage.item && in.b.row == width_ * b_step;
  // The same terms, as one long column.
  const auto from_row = [&](Index r) {
    return Terms{{in.a.data + r * in.a.row, stage.item, 0}, {in.b.data + r * in.b.row, b_step, 0}};
  };
  if (tiling_->order == Order::by_columns) {
    lookahead_.advance(rows_ * cols_ * stage.item);
    if (!tiling_->folds_at_once()) return reducer.feed(stack(reduction), position_, in, rows_, cols_);
    if (tiling_->uncached && !tiling_->looks_ahead && tiling_->outer.rank() > 0) {
      const Index step = tiling_->outer.back().strides[tiling_->loop->leader];
      in.ahead = step > 0 ? round_up(2048, step) : 0;
    }
    return reducer.columns(result_place(stage, stack(reduction)), in, rows_, cols_);
  }
  if (tiling_->order == Order::long_rows) {
    for (Index r = 0, together = is_flat ? rows_ : 1; r < rows_; r += together)
      reducer.feed(stack(reduction), position_ + r * cols_, from_row(r), together * cols_, 1);
    return;
  }
  std::byte* out = ports_[stage.writes[0]].data;
  if (tiling_->turns_rows() && rows_ >= 32 && is_flat) {
    std::byte* turned = scratch_.data() + tiling_->spare;
    if (stage.term != Term::plain) {
      std::byte* terms = turned + rows_ * width_ * stage.item;
      reducer.columns(terms, in, 1, rows_ * width_);
      in.a.data = terms;
    }
    backend_->mover(stage.item)
        .copy({turned, rows_ * stage.item, stage.item}, {in.a.data, stage.item, in.a.row}, width_, rows_);
    return reducer.fold(out, turned, width_, rows_);
  }
  constexpr Index kPiece = 4096;
  const Index row_bytes = width_ * stage.item;
  const Index together =
      lookahead_.is_active()
          ? std::max<Index>(std::bit_floor(static_cast<std::uint64_t>(kPiece / row_bytes)), 1)
          : rows_;
  for (Index r = 0; r < rows_; r += together) {
    const Index count = std::min(together, rows_ - r);
    lookahead_.advance(count * row_bytes);
    reducer.rows(out + r * stage.item, in, count, width_);
    in.a.data += count * in.a.row;
    in.b.data += count * in.b.row;
  }
}

void Cursor::along_rows(const Stage& stage) const {
  const auto block = [&](int port) { return port < 0 ? Block{} : seen(port, stage.item); };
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
  job.uncached = ports_[stage.writes[0]].mode == kUncached;
  const FloatKernels& kernels = backend_->for_floats(stage.item);
  (stage.kind == StageKind::softmax ? kernels.softmax : kernels.normalize)(job);
}

void Cursor::spread(const Stage& stage) {
  std::byte* values = ports_[stage.reads[0]].data;
  const int port = stage.writes[0];
  if (!tiling_->routes[port].buffered) {
    ports_[port].data = values;
    return;
  }
  backend_->mover(stage.item).copy(seen(port, stage.item), {values, stage.item, 0}, rows_, width_);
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
                 checked_index(wanted, length, stage.tag) * stride;
        };
        if (index.col == 0 && table.col == sizeof(T) && cols >= 4) {
          std::memcpy(out, source(0), cols * sizeof(T));
        } else if (index.col == sizeof(Index) && table.col == 0 && stride == sizeof(T)) {
          look_up(out, reinterpret_cast<const T*>(table.data + r * table.row),
                  reinterpret_cast<const Index*>(index.data + r * index.row), cols, length, stage.tag);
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
