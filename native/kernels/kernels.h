// What one instruction set offers the runtime. Strides and pitches are in bytes.
#pragma once

#include "kernels/elementwise/machine_code.h"

namespace xrt {

// A two-dimensional view.
struct Block {
  std::byte* data;
  Index row, col;
};

// Copies of elements of one size.
struct Copier {
  void (*copy)(Block to, Block from, Index rows, Index cols);
  // to[r][c] = the element `offsets[c]` bytes into row r of `from`.
  void (*gather)(Block to, Block from, const Index* offsets, Index rows, Index cols);
};

// Every reduction combines its terms in one order, so its bits depend neither on tiles nor on threads. The
// term at position p belongs to lane p % kReduceLanes, and to chunk p / kReduceChunk. Within a chunk, each
// lane combines its terms in turn. The chunks are then joined pairwise, and last the lanes are folded in
// halves.
inline constexpr Index kReduceLanes = 32;
inline constexpr Index kReduceChunk = 16 * kReduceLanes;

XRT_ENUM(Combine, sum, prod, max, min, fmax, fmin)

// The ops that a sum of floats can apply to its terms as it reads them, with the bits of separate ops.
XRT_ENUM(Summand, plain, square, magnitude, product, squared_difference, absolute_difference)
inline constexpr int kSummands = 6;

// Columns are adjacent, but b may instead have one value for each row.
struct ReduceInput {
  Block a, b;
  Index prefetch_distance = 0;  // only `columns` prefetches
};

struct Reducer {
  // Reduces each of `rows` whole rows.
  void (*rows)(std::byte* out, const ReduceInput& in, Index rows, Index length);
  // Reduces each of `cols` whole columns, of up to kReduceChunk rows. `out` may be the first row.
  void (*columns)(std::byte* out, const ReduceInput& in, Index rows, Index cols);
  // Adds positions [position, position + rows) of `cols` reductions to a stack of partial results,
  // each kReduceLanes x cols.
  void (*feed)(std::byte* stack, Index position, const ReduceInput& in, Index rows, Index cols);
  // Joins partial results.
  void (*merge)(std::byte* into, const std::byte* from, Index count);
  // Folds a partial result of lanes x cols into `out`.
  void (*fold)(std::byte* out, std::byte* partial, Index lanes, Index cols);
};

// Goes down `length` rows, for each of `cols` columns.
using AxisKernel = void (*)(Block out, Block in, Index length, Index cols);

// Row kernels take short rows in groups of just over this size, which share the cost of folding their totals.
inline constexpr Index kRowGroupBytes = 5 << 10;

[[gnu::always_inline]] constexpr Index row_scratch_bytes(Index row_bytes) {
  return 2 * (kRowGroupBytes + row_bytes);
}

// out = f(in * scale + addend) * gain + bias. Columns are adjacent, and a block without data is left out.
struct RowJob {
  Block out, in;  // may be the same
  Index rows, length;
  std::byte* scratch;       // of `row_scratch_bytes`
  std::uint64_t scale = 0;  // the bits of a float, like `epsilon`
  Block addend{};
  Index prefetch_distance = 0;
  bool non_temporal = false;  // for the rows of `out` that are aligned
  bool nan_as_zero = false;   // softmax
  bool centred = false;       // this and the fields after it are for normalize
  std::uint64_t epsilon = 0;
  Block gain{}, bias{};  // no bias without a gain
  // For a softmax over one part of each row, which gets two numbers here: its largest input, and the sum of
  // exp(input - largest). If that sum is 0 or NaN, the part's results are 0.
  Block statistics{};
};

struct FloatKernels {
  void (*softmax)(const RowJob& job);
  void (*normalize)(const RowJob& job);
  Reducer sums[kSummands][2];  // the second for a b with one value for each row
};

struct Kernels {
  int vector_bytes;
  Copier copiers[4];  // by log2 of the item size
  Reducer reducers[6][kDTypes];
  FloatKernels floats[2];
  // Runs a chain on strips that cover [begin, end) bytes. The last strip ends at `end`, and so may overlap
  // the one before. Only the first `vectors` vectors of each strip need to be computed.
  void (*run_chain)(const Instruction* code, Index length, const Operand* operands, Index begin, Index end,
                    Index vectors);
  // Partial cache lines at the two ends get ordinary stores.
  void (*copy_non_temporal)(std::byte* to, const std::byte* from, Index bytes);
  // Each row of `from` has `segments` of `bytes` each, at `offsets`. Puts them end to end in that row of
  // `to`.
  void (*copy_segments)(Block to, Block from, const Index* offsets, Index rows, Index segments, Index bytes);
  // Copies less than a strip. `fill_strip` zeroes the rest.
  void (*fill_strip)(std::byte* strip, const std::byte* from, Index bytes);
  void (*drain_strip)(std::byte* to, const std::byte* strip, Index bytes);
};

namespace baseline {
void describe(Kernels& kernels, Registry& registry);
}
namespace avx2 {
void describe(Kernels& kernels, Registry& registry);
}
namespace avx512 {
void describe(Kernels& kernels, Registry& registry);
}

}  // namespace xrt
