// What the four planners share. Each goes through the same steps:
//
//   1. It chooses a `Shape`: which axes are a tile's rows and columns.
//   2. `plan_operands` finds which operands stages can use in place, and which need a buffer.
//   3. From that follow who prefetches, and how many bytes a tile may take. The tile is cut to fit.
//   4. `assemble` adds the grid and the layout of scratch.
#pragma once

#include "tiling/budgets.h"
#include "tiling/planners.h"

namespace xrt {

// A loop at the sizes of one call.
struct Work {
  Work(const Loop& loop, const LoopNest& nest, const CpuInfo& cpu, Team team, bool in_cache);

  const Loop& loop;
  const LoopNest& nest;
  Budgets budgets;
  Axes kept, reduced;  // merged, and in the order of the leader's memory
  Index length;        // of a reduction, or 1
  double elements;     // kept and reduced
  double nanoseconds;
  double bytes;  // read and written
  int threads;
  bool slides;       // neighbouring results reduce overlapping windows
  bool from_memory;  // the last-level caches cannot hold its operands
  bool is_long;      // enough so that prefetching repays its cost

  // Budgets are in bytes of the widest operand.
  [[nodiscard]] int widest_log2() const { return std::countr_zero(static_cast<unsigned>(loop.widest)); }
  [[nodiscard]] Index leader_stride(const Axis& axis) const { return std::abs(axis.strides[loop.leader]); }
  [[nodiscard]] Index first_level_budget(Index spread = 0) const {
    return budgets.first_level(loop.widest, loop.footprint, spread);
  }
};

Plan plan_copy(const Work& work, PlanMemory& memory);
Plan plan_map(const Work& work, PlanMemory& memory);
Plan plan_rows(const Work& work, PlanMemory& memory);
bool suits_columns(const Work& work);
Plan plan_columns(const Work& work, PlanMemory& memory);

// A tile before it is cut, and the axes that it leaves over.
struct Shape {
  explicit Shape(const Work& work)
      : outer(work.kept), segments(work.nest.count()), reduced(work.nest.count()) {}

  Axes outer, segments, reduced;
  Axis rows{}, cols{};
  Index width = 0;  // all of `cols`, except in a column reduction
  bool transposed = false;
};

// Short inner axes become segments until a row has this many elements.
inline constexpr Index kMostInSegments = 256;

// With fewer terms, a tile of columns takes longer to start than a longer axis takes to gather.
inline constexpr Index kFewestInColumns = 32;

// plan_tiles.cpp

// The one of `axes` along which some operand is adjacent, although `cols` jumps through it. Or -1.
int find_transposed_axis(const Work& work, const Axis& cols, const Axes& axes);
// The innermost kept axis, unless a tile would then hold under `fewest` terms, and be all overhead.
int choose_long_axis(const Axes& kept, Index length, Index fewest);
Shape shape_elementwise(const Work& work);
Tile whole_tile(const Work& work, const Shape& shape);
Tile cut_tile(const Work& work, Tile tile, Index budget, bool may_cut_columns);

struct Cut {
  Tile tile;
  Grain grain;
};
// For tiles that do not depend on each other. Threads take tiles of at most `short_share` if the loop is
// short.
Cut cut_for_threads(const Work& work, const Shape& shape, const Tile& whole, Index budget, Index short_share,
                    bool may_cut_columns);
Grid make_grid(const Work& work, Method method, const Shape& shape, Grain grain, PlanMemory& memory);

// plan_operands.cpp

struct Operands {
  std::span<OperandPlan> plans;
  bool any_tile_buffer;
  Index spread = 0;  // the bytes of cache lines that one element takes in all strided operands
};
// `results` is the axis along which `per_row` operands lie. If `reducers_step`, reductions and row kernels go
// from row to row themselves, even if chains do not.
Operands plan_operands(const Work& work, const Shape& shape, const Tile& whole, const Axis& results,
                       bool reducers_step, PlanMemory& memory);
// Whether a store's buffer is worth writing past the caches.
bool drains_non_temporally(const Work& work, const Tile& tile, const OperandPlan& plan, int item);
Scratch lay_out_scratch(const Work& work, Method method, const Tile& tile, std::span<OperandPlan> plans);

// plan_prefetch.cpp

// The tile is not cut yet, so `method` is one of copy, map, rows, long_rows and columns.
Prefetcher choose_prefetcher(const Work& work, Method method, const Tile& whole, const Operands& operands);
Prefetch plan_prefetch(const Work& work, Method method, Prefetcher by, const Tile& tile, const Grid& grid,
                       std::span<OperandPlan> plans);

// plan_loop.cpp

Plan assemble(const Work& work, Method method, const Shape& shape, const Cut& cut, const Operands& operands,
              Prefetcher prefetcher, PlanMemory& memory);

}  // namespace xrt
