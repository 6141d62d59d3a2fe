#include "runtime/cursor.h"

#include "runtime/cpu.h"

namespace xrt {

void Cursor::make_room(const Loop& loop, Index scratch_bytes) {
  backend_ = loop.backend;
  lookahead_.clear();
  scratch_.reserve(scratch_bytes);
  if (operands_.size() >= loop.operands.size()) return;
  operands_.resize(loop.operands.size());
  parked_.resize(loop.operands.size());
  spots_.resize(loop.operands.size());
  strides_.resize(loop.operands.size());
}

void Cursor::open_operand(const OperandSpec& spec, int operand, Index place, Mode mode) {
  auto* bits = reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&spec.bits));
  spots_[operand].buffer = scratch_.data() + place;
  spots_[operand].held = nullptr;
  operands_[operand] = {spec.role == Role::constant ? bits : buffer(operand), mode};
}

void Cursor::open(const Tiling& tiling, const Index* registers) {
  tiling_ = &tiling;
  registers_ = registers;
  make_room(*tiling.loop, tiling.scratch_bytes);
  const std::vector<OperandSpec>& specs = tiling.loop->operands;
  for (int k = 0; k < std::ssize(specs); ++k)
    open_operand(specs[k], k, tiling.routes[k].buffer, tiling.routes[k].mode);
}

Operand* Cursor::open_plain(const Loop& loop, Index count) {
  const Index strip = loop.backend->strip_bytes();
  const Index room = ((count * loop.widest + strip) & -strip) + kCacheLine;
  const auto operands = static_cast<int>(loop.operands.size());
  make_room(loop, room * operands);
  for (int k = 0; k < operands; ++k) {
    const Role role = loop.operands[k].role;
    open_operand(loop.operands[k], k, k * room,
                 role == Role::constant    ? kScalar
                 : role == Role::temporary ? kStrip
                                           : kStream);
  }
  return operands_.data();
}

void Cursor::run_plain(const Loop& loop, Index count) {
  for (const Stage& stage : loop.stages) {
    if (stage.kind == StageKind::chain) {
      run_flat(stage, count * stage.item);
    } else {
      stage.cast(operands_[stage.writes[0]].data, operands_[stage.reads[0]].data, count);
    }
  }
}

void Cursor::run_tiles(Index begin, Index end) {
  const Tiling& plan = *tiling_;
  Index indices[kMaxRank];
  plan.outer.unravel(begin, indices);
  const auto in_tile = [&](Index grain, Index tile, Index extent) {
    return grain >= tile ? 1 : tile == extent ? end : tile / grain;
  };
  const Index grains = in_tile(plan.row_grain, plan.tile_rows, plan.rows.extent) *
                       in_tile(plan.col_grain, plan.tile_cols, plan.cols.extent);
  for (Index at = begin; at < end; at += grains) {
    const Index taken = std::min(grains, end - at);
    const Index first_row = plan.row_axis < 0 ? 0 : indices[plan.row_axis] * plan.row_grain;
    const Index first_col = plan.col_axis < 0 ? 0 : indices[plan.col_axis] * plan.col_grain;
    rows_ = std::min(taken * plan.row_grain, plan.rows.extent - first_row);
    cols_ = std::min(taken * plan.col_grain, plan.cols.extent - first_col);
    for (int k = 0; k < plan.nest->count(); ++k) {
      spots_[k].tile = plan.nest->data(k) + plan.outer.offset(indices, k);
    }
    indices[0] += taken - 1;
    plan.outer.advance(indices);
    if (plan.looks_ahead) {
      for (int k = 0; k < plan.nest->count(); ++k)
        spots_[k].next = plan.nest->data(k) + plan.outer.offset(indices, k);
      look_ahead(indices);
    }
    run_tile();
  }
  if (plan.uncached) finish_uncached_stores();
}

void Cursor::look_ahead(const Index* indices) {
  const Tiling& plan = *tiling_;
  Index passes = 0;
  lookahead_.clear();
  for (int k = 0; k < plan.nest->count(); ++k) {
    const OperandSpec& operand = plan.loop->operands[k];
    const Route& route = plan.routes[k];
    const std::byte* next = spots_[k].next;
    if (operand.role == Role::store && route.buffered && !operand.per_row && plan.uncached)
      passes += operand.item;
    if (operand.role != Role::load || operand.per_row || next == spots_[k].tile) continue;
    if (route.interleaved) {
      // Each tile of a family fetches its part of the stretch that the next family will read.
      const Index stretch = plan.outer[plan.row_axis].strides[k];
      Index member = 0;
      for (int i = plan.row_axis + 1; i < plan.outer.rank(); ++i) {
        member = member * plan.outer[i].extent + indices[i];
        next -= indices[i] * plan.outer[i].strides[k];
      }
      const Index part = stretch / plan.family;
      lookahead_.add(next + (member == 0 ? plan.family - 1 : plan.family + member - 1) * part, part, 0, 1);
      continue;
    }
    const Index cols = (route.even ? plan.segments : 1) * plan.tile_cols;
    if (route.picks) {
      const Index* picks = &plan.offsets[route.offsets];
      const auto [low, high] = std::minmax_element(picks, picks + plan.segments * plan.tile_cols);
      if (*high - *low < 16 * kCacheLine)
        lookahead_.add(next + *low, *high - *low, route.row, plan.tile_rows);
    } else if (route.col > 0 && route.col <= kCacheLine) {
      for (Index s = 0; s < (route.even ? 1 : plan.segments); ++s) {
        lookahead_.add(next + (s == 0 ? 0 : plan.offsets[route.offsets + s]), cols * route.col, route.row,
                       plan.tile_rows);
      }
    } else if (route.row > 0 && route.row <= kCacheLine) {
      lookahead_.add(next, plan.tile_rows * route.row, route.col, cols);
    }
  }
  for (const Stage& stage : plan.loop->stages)
    passes += (stage.kind == StageKind::chain && !stage.per_row) || stage.kind == StageKind::reduce
                  ? stage.item
                  : 0;
  lookahead_.pace(passes * rows_ * plan.segments * cols_);
}

Index Cursor::select(Index unit) {
  const Tiling& plan = *tiling_;
  Index indices[kMaxRank];
  plan.outer.unravel(unit, indices);
  for (int k = 0; k < plan.nest->count(); ++k) {
    spots_[k].unit = plan.nest->data(k) + plan.outer.offset(indices, k);
  }
  if (plan.order == Order::long_rows) return 1;
  const Index first_col = plan.col_axis < 0 ? 0 : indices[plan.col_axis] * plan.tile_cols;
  return cols_ = std::min(plan.tile_cols, plan.cols.extent - first_col);
}

void Cursor::accumulate(Index begin, Index end) {
  const Tiling& plan = *tiling_;
  const bool by_columns = plan.order == Order::by_columns;
  const Index row_length = by_columns ? 1 : plan.cols.extent;
  for (Index at = begin; at < end; at += by_columns ? rows_ : rows_ * cols_) {
    const Index col = at % row_length;
    const Index row = at / row_length % plan.rows.extent;
    Index indices[kMaxRank];
    plan.reduced.unravel(at / row_length / plan.rows.extent, indices);
    if (!by_columns) cols_ = std::min({plan.tile_cols, row_length - col, end - at});
    const bool whole_rows = by_columns || cols_ == row_length;
    rows_ = whole_rows ? std::min({plan.tile_rows, plan.rows.extent - row, (end - at) / row_length}) : 1;
    for (int k = 0; k < plan.nest->count(); ++k) {
      spots_[k].tile = spots_[k].unit + plan.reduced.offset(indices, k) + row * plan.rows.strides[k] +
                       col * plan.cols.strides[k];
    }
    position_ = at - begin;
    if (plan.looks_ahead) {
      const bool is_whole = rows_ == plan.length && plan.outer.rank() > 0;
      const Axis next = is_whole ? Axis{1, plan.outer.back().strides} : Axis{rows_, plan.rows.strides};
      for (int k = 0; k < plan.nest->count(); ++k)
        spots_[k].next = spots_[k].tile + next.extent * next.strides[k];
      look_ahead(indices);
    }
    run_tile();
  }
  if (plan.uncached) finish_uncached_stores();

  const Index cols = by_columns ? cols_ : 1;
  const Index rest = (end - begin) % kReduceChunk;
  const int entries = std::popcount(static_cast<std::uint64_t>((end - begin) / kReduceChunk)) + int{rest > 0};
  int reduction = 0;
  for (const Stage& stage : plan.loop->stages) {
    if (stage.kind != StageKind::reduce) continue;
    const Index entry = kReduceLanes * cols * stage.item;
    std::byte* bottom = stack(reduction++);
    for (int e = entries - 1; e > 0; --e) {
      const Index lanes = e == entries - 1 && rest > 0 ? std::min(rest, kReduceLanes) : kReduceLanes;
      stage.reducer->merge(bottom + (e - 1) * entry, bottom + e * entry, lanes * cols);
    }
  }
}

std::byte* Cursor::result_place(const Stage& stage, std::byte* otherwise) const {
  const int operand = stage.writes[0];
  return tiling_->routes[operand].col == stage.item ? spots_[operand].unit : otherwise;
}

void Cursor::store_result(const Stage& stage, std::byte* partial) const {
  const Index cols = tiling_->order == Order::by_columns ? cols_ : 1;
  const int operand = stage.writes[0];
  std::byte* place = result_place(stage, partial);
  if (!tiling_->folds_at_once())
    stage.reducer->fold(place, partial, std::min(tiling_->length, kReduceLanes), cols);
  if (place != partial) return;
  backend_->copier(stage.item)
      .copy({spots_[operand].unit, 0, tiling_->routes[operand].col}, {partial, 0, stage.item}, 1, cols);
}

void Cursor::run_tile() {
  const Tiling& plan = *tiling_;
  const Loop& loop = *plan.loop;
  const int count = plan.nest->count();
  width_ = plan.segments * cols_;
  if (loop.stages.empty()) return copy_tile();
  for (int k = 0; k < count; ++k) {
    if (!plan.routes[k].buffered) {
      operands_[k].data = spots_[k].tile;
    } else if (loop.operands[k].role == Role::load) {
      load(k);
    }
  }
  int reduction = 0;
  for (const Stage& stage : loop.stages) {
    switch (stage.kind) {
      case StageKind::chain:
        run(stage);
        break;
      case StageKind::cast:
        cast(stage);
        break;
      case StageKind::reduce:
        reduce(stage, reduction++);
        break;
      case StageKind::softmax:
      case StageKind::normalize:
        along_rows(stage);
        break;
      case StageKind::broadcast:
        broadcast(stage);
        break;
      case StageKind::gather:
        gather(stage);
        break;
      case StageKind::iota:
        iota(stage);
        break;
    }
  }
  for (int k = 0; k < count; ++k) {
    if (plan.routes[k].buffered && loop.operands[k].role == Role::store) store(k);
  }
}

void Cursor::copy_tile() {
  const Tiling& plan = *tiling_;
  const Index item = plan.loop->widest;
  const Route& from = plan.routes[0];
  if (!plan.routes[1].buffered) return copy_in(0, in_memory(1, 0));
  if (from.even && from.col == item && plan.routes[1].even) {
    if (!plan.streams(1)) return copy_in(0, in_memory(1, 0));
    // Short rows are gathered first, so that they go out as whole lines.
    if (width_ * item >= 16 * kCacheLine) return stream(in_memory(1, 0), in_memory(0, 0), item);
  }
  copy_in(0, seen(1, item));
  store(1);
}

Block Cursor::in_memory(int operand, Index segment) const {
  const Route& route = tiling_->routes[operand];
  const Index offset = segment == 0 ? 0 : tiling_->offsets[route.offsets + segment];
  return {spots_[operand].tile + offset, route.row, route.col};
}

// A broadcast operand is the same in tile after tile, and is laid out only once.
void Cursor::load(int operand) {
  Spot& spot = spots_[operand];
  if (spot.held == spot.tile && spot.held_cols == cols_ && spot.held_rows >= rows_) return;
  spot.held = spot.tile;
  spot.held_rows = rows_;
  spot.held_cols = cols_;
  const OperandSpec& spec = tiling_->loop->operands[operand];
  const Route& route = tiling_->routes[operand];
  const auto copy_run = [&](Index stride, Index count) {
    backend_->copier(spec.item).copy({buffer(operand), 0, spec.item}, {spot.tile, 0, stride}, 1, count);
  };
  if (spec.per_row) return copy_run(route.row, rows_);
  if (route.pitch == 0) return copy_run(route.col, width_);
  copy_in(operand, seen(operand, spec.item));
}

void Cursor::copy_in(int operand, Block to) const {
  const Route& route = tiling_->routes[operand];
  const Copier& copier = backend_->copier(tiling_->loop->operands[operand].item);
  if (route.even) return copier.copy(to, in_memory(operand, 0), rows_, width_);
  if (route.picks)
    return copier.gather(to, in_memory(operand, 0), &tiling_->offsets[route.offsets], rows_, width_);
  if (route.col == to.col) {
    return backend_->join(to, in_memory(operand, 0), &tiling_->offsets[route.offsets], rows_,
                          tiling_->segments, cols_ * to.col);
  }
  for (Index s = 0; s < tiling_->segments; ++s) {
    copier.copy({to.data + s * cols_ * to.col, to.row, to.col}, in_memory(operand, s), rows_, cols_);
  }
}

// Writes past the caches, in pieces that end on lines, with a look ahead after each.
void Cursor::stream(Block to, Block from, Index item) {
  constexpr Index kPiece = 2048;
  const Index bytes = width_ * item;
  const bool is_flat = to.row == bytes && from.row == bytes;
  const Index rows = is_flat ? 1 : rows_;
  const Index length = is_flat ? rows_ * bytes : bytes;
  for (Index r = 0; r < rows; ++r, to.data += to.row, from.data += from.row) {
    // A row's ragged ends are ordinary stores, which must wait for their lines.
    __builtin_prefetch(to.data + 4 * to.row, 1);
    __builtin_prefetch(to.data + 4 * to.row + length - 1, 1);
    for (Index at = 0, stop = 0; at < length; at = stop) {
      stop = at + kPiece - (reinterpret_cast<std::intptr_t>(to.data + at) & (kCacheLine - 1));
      if (stop + kPiece / 2 > length) stop = length;
      lookahead_.advance(stop - at);
      backend_->stream(to.data + at, from.data + at, stop - at);
    }
  }
}

void Cursor::store(int operand) {
  const OperandSpec& spec = tiling_->loop->operands[operand];
  const Route& route = tiling_->routes[operand];
  const Copier& copier = backend_->copier(spec.item);
  const Block from = seen(operand, spec.item);
  if (spec.per_row) return copier.copy({spots_[operand].tile, 0, route.row}, from, 1, rows_);
  if (tiling_->streams(operand)) return stream(in_memory(operand, 0), from, spec.item);
  if (route.even) return copier.copy(in_memory(operand, 0), from, rows_, width_);
  for (Index s = 0; s < tiling_->segments; ++s) {
    copier.copy(in_memory(operand, s), {from.data + s * cols_ * from.col, from.row, from.col}, rows_, cols_);
  }
}

}  // namespace xrt
