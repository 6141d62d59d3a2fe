// Chooses how stages reach each operand: where it lies, as a scalar, or through a buffer in scratch.
#include <limits>

#include "tiling/planning.h"

namespace xrt {
namespace {

constexpr Index kLongRowBytes = 16 << 10;
constexpr Index kShortSegmentBytes = 32;  // shorter ones are gathered element by element

// For an operand that is not in memory.
void plan_internal(OperandPlan& plan, const OperandSpec& spec, bool by_rows) {
  if (spec.role == Role::constant) {
    plan.mode = Mode::scalar;
  } else if (spec.role == Role::temporary) {
    plan.mode = Mode::strip;
  } else if (spec.role == Role::broadcast && by_rows && spec.may_splat) {
    plan.mode = Mode::scalar;
    plan.pitch = spec.item;
  } else {
    plan.buffering = spec.per_row ? Buffering::results : Buffering::tile;
  }
}

Spacing find_spacing(const Shape& shape, const OperandSpec& spec, int operand, Index col) {
  Index expected = shape.width * col;
  for (int i = shape.segments.rank() - 1; i >= 0; expected *= shape.segments[i--].extent) {
    if (shape.segments[i].strides[operand] == expected) continue;
    const bool is_short = shape.width * spec.item < kShortSegmentBytes;
    return spec.role == Role::load && is_short ? Spacing::by_element : Spacing::by_segment;
  }
  return Spacing::even;
}

// Lists where the first `count` elements of each segment lie.
void list_offsets(Index* list, const Axes& segments, int operand, Index count, Index col) {
  list[0] = 0;
  Index done = 1;
  const auto repeat = [&](Index extent, Index stride) {
    for (Index copy = 1; copy < extent; ++copy) {
      for (Index i = 0; i < done; ++i) list[copy * done + i] = list[i] + copy * stride;
    }
    done *= extent;
  };
  repeat(count, col);
  for (int i = segments.rank() - 1; i >= 0; --i) repeat(segments[i].extent, segments[i].strides[operand]);
}

// A row that all rows read is worth an aligned copy, since a load across two cache lines costs two.
bool is_worth_aligning(const Work& work, const Tile& tile, const OperandPlan& plan, int operand) {
  return plan.row == 0 && tile.height >= 8 && work.loop.operands[operand].role == Role::load &&
         tile.row_length() * work.loop.widest <= work.budgets.tile() &&
         reinterpret_cast<std::intptr_t>(work.nest.data(operand)) % work.loop.backend->vector_bytes != 0;
}

// Lets stages use the operand's own rows, and returns true, if they can.
bool plan_in_place(OperandPlan& plan, const Work& work, const Tile& tile, int operand, bool by_rows) {
  const OperandSpec& spec = work.loop.operands[operand];
  if (plan.spacing != Spacing::even || (!by_rows && plan.row != tile.row_length() * plan.col)) return false;
  const bool is_non_temporal = work.from_memory && spec.role == Role::store;
  // A stage can store past the caches itself only if its rows are aligned, and nothing reads them back.
  // A chain aligns a long row by itself.
  const bool rows_align = tile.height == 1 || !by_rows || (plan.row & (kCacheLine - 1)) == 0 ||
                          (spec.in_chain && work.loop.row_axes == 0 && !tile.transposed &&
                           spec.item == work.loop.widest && tile.row_length() * spec.item >= kLongRowBytes);
  if (is_non_temporal && !(spec.write_only && rows_align)) return false;
  if (plan.col == spec.item) {
    if (is_non_temporal) plan.mode = Mode::non_temporal;
    if (is_worth_aligning(work, tile, plan, operand)) plan.buffering = Buffering::one_row;
  } else if (plan.col == 0 && spec.may_splat) {
    plan.mode = Mode::scalar;
  } else if (spec.may_stride && plan.col > 1 && plan.col <= kWidestByteStride) {
    plan.mode = Mode::spaced_bytes;
    plan.byte_stride = static_cast<std::uint8_t>(plan.col);
  } else {
    return false;
  }
  plan.pitch = plan.row;
  return true;
}

Index whole_lines(Index bytes) { return (bytes + kCacheLine - 1) & -kCacheLine; }

}  // namespace

Operands plan_operands(const Work& work, const Shape& shape, const Tile& whole, const Axis& results,
                       bool reducers_step, PlanMemory& memory) {
  const std::vector<OperandSpec>& specs = work.loop.operands;
  if (memory.operands.size() < specs.size()) memory.operands.resize(specs.size());
  Operands operands{{memory.operands.data(), specs.size()}, false};
  Index listed = 0;
  for (int k = 0; k < std::ssize(operands.plans); ++k) {
    const OperandSpec& spec = specs[k];
    OperandPlan& plan = operands.plans[k] = {};
    const bool by_rows = whole.row_by_row || (reducers_step && !spec.in_chain);
    if (spec.role > Role::raw) {
      plan_internal(plan, spec, by_rows);
      operands.any_tile_buffer |= plan.buffering == Buffering::tile;
      continue;
    }
    if (spec.per_row && spec.role != Role::raw) {
      plan.col = results.strides[k];
      if (plan.col != spec.item) plan.buffering = Buffering::results;
      continue;
    }
    plan.row = shape.rows.strides[k];
    plan.col = shape.cols.extent <= 1 ? spec.item : shape.cols.strides[k];
    if (whole.segments > 1) {
      plan.spacing = find_spacing(shape, spec, k, plan.col);
      if (plan.spacing != Spacing::even || spec.role == Role::raw) {
        const Index count = plan.spacing == Spacing::by_element ? shape.width : 1;
        plan.offsets = std::exchange(listed, listed + whole.segments * count);
        if (std::ssize(memory.offsets) < listed) memory.offsets.resize(listed);
        list_offsets(&memory.offsets[plan.offsets], shape.segments, k, count, plan.col);
      }
    }
    if (spec.role == Role::raw || plan_in_place(plan, work, whole, k, by_rows)) continue;
    plan.buffering = Buffering::tile;
    operands.any_tile_buffer = true;
    if (const Index step = std::abs(plan.col); step > spec.item && !whole.transposed)
      operands.spread += std::min(step, kCacheLine);
  }
  return operands;
}

bool drains_non_temporally(const Work& work, const Tile& tile, const OperandPlan& plan, int item) {
  const Index bytes = tile.row_length() * item;
  return work.from_memory && plan.buffering == Buffering::tile && plan.spacing == Spacing::even &&
         plan.col == item && (bytes >= 4 * kCacheLine || plan.row == bytes);
}

Scratch lay_out_scratch(const Work& work, Method method, const Tile& tile, std::span<OperandPlan> plans) {
  const Loop& loop = work.loop;
  // A chain may pass a buffer's end by a strip. The extra line keeps buffers out of each other's cache sets.
  const Index margin = loop.backend->strip_bytes() + kCacheLine;
  const Index elements = tile.height * tile.row_length();
  if (elements > std::numeric_limits<Index>::max() >> 20) throw std::bad_alloc();
  const Index results = count_results(method, tile.height, tile.width);
  const Index held[] = {0, tile.row_length(), results, elements};  // by Buffering
  Index end = 0;
  for (int k = 0; k < std::ssize(plans); ++k) {
    const OperandSpec& spec = loop.operands[k];
    if (spec.role == Role::constant) continue;
    plans[k].buffer = end;
    end += margin + whole_lines(held[static_cast<int>(plans[k].buffering)] * spec.item);
  }
  if (spans_tiles(method)) {
    const Index depth = std::bit_width(static_cast<std::uint64_t>(work.length / kReduceChunk)) + 1;
    const Index stack = whole_lines(depth * kReduceLanes * results * loop.widest);
    return {end + loop.reductions * stack, end, stack};
  }
  const Index transposed = method == Method::short_rows ? 2 * elements * loop.widest : 0;
  const Index for_row_kernel = loop.has_row_kernel ? row_scratch_bytes(work.length * loop.widest) : 0;
  return {end + std::max(transposed, for_row_kernel) + margin, end, 0};
}

}  // namespace xrt
