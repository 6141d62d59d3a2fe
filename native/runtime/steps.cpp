#include "runtime/steps.h"

#include <cstring>
#include <limits>

namespace xrt {
namespace {

// Few, long reductions are cut into parts. A part is a power of two of chunks, so joining the
// parts pairwise gives the bits that one thread would.
void reduce_in_parts(Worker& self, const Tiling& tiling, Index part_length) {
  const Index units = tiling.outer.size();
  const Index parts = ceil_div(tiling.length, part_length);
  const Index widest =
      kReduceLanes * (tiling.order == Order::by_columns ? tiling.tile_cols : 1) * tiling.loop->widest;
  const auto each_reduction = [&](auto body) {
    int reduction = 0;
    for (const Stage& stage : tiling.loop->stages) {
      if (stage.kind == StageKind::reduce) body(stage, reduction++);
    }
    return reduction;
  };
  std::byte* partials =
      self.execution.shared.reserve(each_reduction([](auto&&...) {}) * units * parts * widest);
  const auto partial = [&](int reduction, Index unit, Index part) {
    return partials + ((reduction * units + unit) * parts + part) * widest;
  };
  self.share(units * parts, tiling.nanoseconds, [&](Worker& worker, Index begin, Index end) {
    worker.cursor.open(tiling, self.registers);
    for (Index task = begin; task < end; ++task) {
      const Index unit = task % units;
      const Index part = task / units;
      const Index cols = worker.cursor.select(unit);
      worker.cursor.accumulate(part * part_length, std::min((part + 1) * part_length, tiling.length));
      each_reduction([&](const Stage& stage, int reduction) {
        std::memcpy(partial(reduction, unit, part), worker.cursor.stack(reduction),
                    kReduceLanes * cols * stage.item);
      });
    }
  });
  Cursor& cursor = self.cursor;
  cursor.open(tiling, self.registers);
  for (Index unit = 0; unit < units; ++unit) {
    const Index cols = cursor.select(unit);
    each_reduction([&](const Stage& stage, int reduction) {
      for (Index apart = 1; apart < parts; apart *= 2) {
        for (Index part = apart; part < parts; part += 2 * apart) {
          const Index lanes = std::min(kReduceLanes, tiling.length - part * part_length);
          stage.reducer->merge(partial(reduction, unit, part - apart), partial(reduction, unit, part),
                               lanes * cols);
        }
      }
      cursor.store_result(stage, partial(reduction, unit, 0));
    });
  }
}

template <class T>
T updated(Update update, T old, T value) {
  if (update == Update::minimum) return old < value || old != old ? old : value;
  if (update == Update::maximum) return old > value || old != old ? old : value;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if (update == Update::add) return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(value));
  if (update == Update::multiply)
    return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(value));
  return value;
}

}  // namespace

// A short call on evenly spaced elements needs no tiling, which would take longer than its arithmetic.
bool FusedStep::run_if_plain(Worker& self) const {
  Index count = 1;
  for (const Reg dim : shape) count *= self.registers[dim];
  if (count > plain_up_to_ || count == 0) return false;
  Port* ports = self.cursor.open_plain(loop_, count);
  for (std::size_t k = 0; k < accesses.size(); ++k) {
    const PortSpec& spec = loop_.ports[k];
    const Index step = shape.empty() ? spec.item : self.registers[accesses[k].strides.back()];
    Index expected = step;
    for (std::size_t axis = shape.size(); axis-- > 0; expected *= self.registers[shape[axis]]) {
      if (self.registers[accesses[k].strides[axis]] != expected) return false;
    }
    if (step == spec.item || (step == 0 && spec.may_splat)) {
      ports[k] = {self.address(accesses[k]), step == 0 ? kScalar : kStream};
    } else if (spec.role == Role::load) {
      loop_.backend->mover(spec.item).copy({ports[k].data, 0, spec.item},
                                           {self.address(accesses[k]), 0, step}, 1, count);
    } else {
      return false;
    }
  }
  self.cursor.run_plain(loop_, count);
  return true;
}

FusedStep::FusedStep(std::vector<Reg> shape, std::vector<Access> accesses, Loop loop)
    : Step(std::move(shape), std::move(accesses)), loop_(std::move(loop)) {
  const auto is_plain = [](const Stage& stage) {
    return stage.kind == StageKind::run || stage.kind == StageKind::cast;
  };
  if (loop_.stages.empty() || !std::ranges::all_of(loop_.stages, is_plain)) return;
  plain_up_to_ =
      std::min(static_cast<Index>(kNanosecondsPerThread / loop_.nanoseconds), kTileBytes / loop_.widest);
}

void FusedStep::run(Worker& self) const {
  if (run_if_plain(self)) return;
  const Operands& operands = self.bind(*this);
  Tiling& tiling = self.tiling;
  if (!tiling.plan(loop_, operands, self.crew, false)) return;
  const Index units = tiling.outer.size();
  if (tiling.order != Order::tiles) {
    // Enough parts to keep the threads busy, and to notice an interrupt.
    const auto wanted =
        static_cast<Index>(std::clamp(tiling.nanoseconds / 5e6, 4.0 * (tiling.threads - 1), 4096.0));
    const auto chunks =
        static_cast<std::uint64_t>(tiling.length / kReduceChunk * units / std::max<Index>(wanted, 1));
    const Index part_length =
        kReduceChunk *
        static_cast<Index>(std::bit_floor(chunks | (tiling.order == Order::long_rows ? 4 : 1)));
    const bool is_even = units % tiling.threads == 0 && tiling.nanoseconds < kLongJob;
    if (units < wanted && !is_even && part_length < tiling.length)
      return reduce_in_parts(self, tiling, part_length);
  }
  Cursor& cursor = self.cursor;
  cursor.open(tiling, self.registers);
  self.share_step(units, tiling.nanoseconds, [&](Worker&, Index begin, Index end) {
    if (tiling.order == Order::tiles) return cursor.run_tiles(begin, end);
    for (Index unit = begin; unit < end; ++unit) {
      cursor.select(unit);
      cursor.accumulate(0, tiling.length);
      int reduction = 0;
      for (const Stage& stage : loop_.stages) {
        if (stage.kind == StageKind::reduce) cursor.store_result(stage, cursor.stack(reduction++));
      }
    }
  });
}

void AxisStep::run(Worker& self) const {
  const Operands& operands = self.bind(*this);
  constexpr Index kColumns = 384;
  const Axis along = operands.axis(operands.rank() - 1);
  Axes outer = operands.axes(0, operands.rank() - 1);
  outer.follow(0);
  const Axis cols = outer.pop(operands.unit_axis());
  const Index elements = outer.size() * cols.extent * along.extent;
  if (elements == 0) return;
  const Index block = std::abs(cols.strides[0]) < std::abs(along.strides[0])
                          ? kColumns
                          : std::clamp<Index>(4096 / along.extent / 3 * 3, 3, kColumns);
  const Index blocks = ceil_div(cols.extent, block);
  self.share_step(outer.size() * blocks, 0.15 * static_cast<double>(elements),
                  [&](Worker&, Index begin, Index end) {
                    for (Index task = begin; task < end; ++task) {
                      Index indices[kMaxRank];
                      outer.unravel(task / blocks, indices);
                      const Index first = task % blocks * block;
                      const auto view = [&](int k) -> Block {
                        return {operands.data(k) + outer.offset(indices, k) + first * cols.strides[k],
                                along.strides[k], cols.strides[k]};
                      };
                      kernel_(view(1), view(0), along.extent, std::min(block, cols.extent - first));
                    }
                  });
}

// Later updates must see earlier ones, so one thread makes them all.
void ScatterStep::run(Worker& self) const {
  const Operands& operands = self.bind(*this);
  const Axis updates = operands.axis(0);
  Axes inner = operands.axes(1, operands.rank());
  const Axis cols = inner.pop(operands.unit_axis());
  const Index rows = inner.size();
  const Index length = self.registers[length_];
  for_each_type(Numbers{}, [&]<class T>() {
    if (dtype_of<T> != dtype_) return;
    Index indices[kMaxRank]{};
    for (Index u = 0; u < updates.extent; ++u) {
      const Index wanted = *reinterpret_cast<const Index*>(operands.data(1) + u * updates.strides[1]);
      std::byte* target = operands.data(2) + checked_index(wanted, length, tag_) * updates.strides[2];
      for (Index r = 0; r < rows; ++r, inner.advance(indices)) {
        const std::byte* from = operands.data(0) + u * updates.strides[0] + inner.offset(indices, 0);
        std::byte* to = target + inner.offset(indices, 2);
        for (Index c = 0; c < cols.extent; ++c) {
          T& old = *reinterpret_cast<T*>(to + c * cols.strides[2]);
          old = updated(update_, old, *reinterpret_cast<const T*>(from + c * cols.strides[0]));
        }
      }
    }
  });
}

void CheckStep::run(Worker& self) const {
  const Operands& operands = self.bind(*this);
  const Index place = *reinterpret_cast<const Index*>(operands.data(0));
  if (place != std::numeric_limits<Index>::max()) throw Fault(tag_, place, 0);
}

}  // namespace xrt
