// A plan says how one call of a loop covers its operands.
//
// The loop's axes are divided among three things. A *tile* takes two of them as its rows and columns, and all
// stages run on one tile before the next. The *grid* takes the other kept axes, and counts the units of work
// that threads share. A *reduction* that spans several tiles takes the other reduced axes.
//
// The plan_*.cpp files make plans, and the run_*.cpp files follow them. Strides are in bytes.
#pragma once

#include <span>

#include "runtime/call/memory.h"
#include "runtime/program/axes.h"
#include "runtime/program/loop.h"

namespace xrt {

XRT_ENUM(Method,
         copy,               // straight from the source to the target
         non_temporal_copy,  // the same, past the caches
         buffered_copy,      // by way of the target's buffer
         map,
         rows,           // a tile holds whole rows, and reduces or normalises each
         short_rows,     // the same, but reductions transpose the tile first, since a row fills no vector
         short_columns,  // a tile holds whole columns, and reduces each
         columns,        // a tile holds the next few terms of each of its columns
         long_rows       // a tile holds the next terms of one reduction
)

// With fewer rows, a tile of short rows is not worth transposing.
inline constexpr Index kFewestRowsToTranspose = 32;

// If so, a unit of the grid is a set of reductions that tile after tile adds to. Otherwise it is a tile.
constexpr bool spans_tiles(Method method) { return method >= Method::columns; }

// How many reductions a tile of this size works on.
constexpr Index count_results(Method method, Index height, Index width) {
  return method < Method::short_columns ? height : method == Method::long_rows ? 1 : width;
}

struct Tile {
  Axis rows, cols;      // whole, before they are cut
  Index height, width;  // how much of them a tile takes
  Index segments;       // a row is this many pieces of `width` elements, from short axes that do not merge
  bool transposed;      // some operand is adjacent along `rows`, and far from it along `cols`
  bool row_by_row;      // otherwise, chains see the tile as one long row

  [[nodiscard]] Index row_length() const { return segments * width; }
};

// How many rows and columns one step of the grid takes. Usually they are a tile's. A finer grain lets threads
// have even shares, and is only used where the grid has a single axis.
struct Grain {
  Index rows, cols;
};

struct Grid {
  Axes axes;
  Grain grain{};
  int row_axis = -1, col_axis = -1;  // which of `axes` step along the tile's rows and columns, or -1
};

struct Reduction {
  Index length = 1;       // how many terms each result has
  Axes axes;              // those that its tiles step over, besides their rows and columns
  Index part_length = 1;  // less than `length` if threads share the terms of one result
};

// Where the elements of a tile's row lie.
XRT_ENUM(Spacing,
         even,        // `col` apart, through all segments
         by_segment,  // a list of offsets gives the start of each segment
         by_element   // it gives every element
)

// What an operand's buffer in scratch holds. Stages see the buffer instead of the operand.
XRT_ENUM(Buffering, none,
         one_row,  // the row that all rows repeat
         results,  // an element for each of the tile's reductions
         tile)

struct OperandPlan {
  Index row = 0, col = 0;  // its strides within a tile; for a `per_row` operand, `col` is between results
  Index pitch = 0;         // between the rows that stages see, unless those are a whole tile's buffer
  Index buffer = 0;        // its place in scratch
  Index offsets = 0;       // the place of its list in the plan's `offsets`
  Mode mode = Mode::adjacent;
  std::uint8_t byte_stride = 1;
  Spacing spacing = Spacing::even;
  Buffering buffering = Buffering::none;
  bool drains_non_temporally = false;  // from its buffer to memory
  bool shared_by_family = false;       // see `Prefetch::family`

  [[nodiscard]] bool is_buffered() const { return buffering != Buffering::none; }
};

// Who prefetches ahead of the reads from memory.
XRT_ENUM(Prefetcher, none,
         kernels,  // each kernel that reads an operand in place, as it reads
         executor  // between pieces of all stages, a whole tile ahead; see tile_prefetcher.h
)

struct Prefetch {
  Prefetcher by = Prefetcher::none;
  Index distance = 0;  // for the kernels
  Index pace = 0;  // for the executor: the bytes of one element in all the passes that it prefetches between
  Index family = 1;  // so many tiles in a row may read interleaved parts of one stretch of memory
};

struct Scratch {
  Index bytes;
  Index spare;        // where the buffers end, and the stacks or a stage's own space begin
  Index stack_bytes;  // of each reduction's stack of partial results
};

struct Plan {
  // Not an aggregate, whose initialiser would clear all the room for axes on every call.
  Plan(const Loop& loop, const LoopNest& nest, Method method, const Tile& tile)
      : loop(loop), nest(nest), method(method), tile(tile) {}

  const Loop& loop;
  const LoopNest& nest;
  Method method;
  Tile tile;
  double nanoseconds = 0;
  int threads = 1;
  Grid grid;
  Reduction reduction;
  Prefetch prefetch;
  bool non_temporal = false;  // some stores may bypass the caches
  Scratch scratch{};
  std::span<const OperandPlan> operands;
  const Index* offsets = nullptr;

  [[nodiscard]] Index parts() const { return ceil_div(reduction.length, reduction.part_length); }
  [[nodiscard]] bool has_parts() const { return reduction.part_length < reduction.length; }
};

// Holds the lists that a plan points to, until the next plan. It only grows, so planning soon stops
// allocating.
struct PlanMemory {
  std::vector<OperandPlan> operands;
  std::vector<Index> offsets, grid_strides;
};

}  // namespace xrt
