// Follows a plan, on one thread. All of these work on a frame that has been opened with the plan.
#pragma once

#include "tiling/frame.h"

namespace xrt {

// run_grid.cpp: which tile comes next.

// Does units [begin, end) of the grid.
void run_units(Frame& frame, Index begin, Index end);
// The next three do one unit that spans tiles, in steps, so that threads can share its terms.
void select_unit(Frame& frame, Index unit);
// Leaves the partial result of terms [begin, end) at the bottom of each reduction's stack.
void accumulate(Frame& frame, Index begin, Index end);
// Turns partial results into results, and stores them. Those of successive reductions lie `apart`.
void finish_unit(Frame& frame, std::byte* partials, Index apart);

// run_stages.cpp: what happens to one tile.

void run_tile(Frame& frame);
// For a reduction that spans tiles. `position` counts the terms that its stack has had.
void feed_tile(Frame& frame, Index position);

// run_chain.cpp

void run_chain(Frame& frame, const Stage& stage);
// On so many bytes of adjacent elements, whatever the tile.
void run_chain_on(Frame& frame, const Stage& stage, Index bytes);

// run_reduction.cpp

// Whether the unit's stack is a single row of totals, with no lanes and no chunks.
bool keeps_only_totals(const Frame& frame, const Stage& stage);
// The lanes that a partial result of so many terms fills.
Index partial_lanes(const Frame& frame, const Stage& stage, Index terms);
void reduce_tile(Frame& frame, const Stage& stage);
void feed_reduction(Frame& frame, const Stage& stage, std::byte* stack, Index position);

// run_copies.cpp

void fill_buffer(Frame& frame, int operand);
void drain_buffer(Frame& frame, int operand);
void copy_tile(Frame& frame);

}  // namespace xrt
