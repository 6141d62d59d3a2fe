// What one instruction set offers the runtime. Strides and pitches are in bytes.
#pragma once

#include "kernels/machine_code.h"

namespace xrt {

// A two-dimensional view.
struct Block {
  std::byte* data;
  Index row, col;
};

// Moving elements of one size.
struct Copier {
  void (*copy)(Block to, Block from, Index rows, Index cols);
  // to[r][c] = the element `offsets[c]` bytes into row r of `from`.
  void (*gather)(Block to, Block from, const Index* offsets, Index rows, Index cols);
};

// Every reduction has one order, whichever way its loops run: position p falls into lane
// p % kReduceLanes. A lane adds up its part of a chunk in turn, and its chunks pairwise. Then the
// lanes are folded in halves.
inline constexpr Index kReduceLanes = 32;
inline constexpr Index kReduceChunk = 16 * kReduceLanes;

XRT_ENUM(Combine, sum, prod, max, min, fmax, fmin)

// What a sum of floats can work out on its way, with the bits of the separate ops.
XRT_ENUM(Summand, plain, square, magnitude, product, squared_difference, absolute_difference)
inline constexpr int kSummands = 6;

// Columns are adjacent, but b may instead have one value for each row.
struct ReduceInput {
  Block a, b;
  Index ahead = 0;  // `columns` fetches what lies this far past each term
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

// Runs down `length` rows, for each of `cols` columns.
using AxisKernel = void (*)(Block out, Block in, Index length, Index cols);

// Short rows are taken several at a time, just over this much: enough to pay for folding their totals.
inline constexpr Index kRowGroupBytes = 5 << 10;

[[gnu::always_inline]] constexpr Index row_scratch_bytes(Index row_bytes) {
  return 2 * (kRowGroupBytes + row_bytes);
}

// out = f(in * scale + addend) * gain + bias. Columns are adjacent, and a block without data is left out.
struct RowJob {
  Block out, in;  // may be the same
  Index rows, length;
  std::byte* scratch;       // of `row_scratch_bytes`
  std::uint64_t scale = 0;  // bits, as `epsilon` is
  Block addend{};
  bool fetches_ahead = false;
  bool uncached = false;     // whole lines of `out` go past the caches
  bool nan_as_zero = false;  // softmax
  bool centred = false;      // this and the rest: normalize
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
  // Runs machine code on strips that cover [begin, end) bytes. The last ends at `end`, and so may overlap
  // what comes before it. Each has `vectors` vectors that matter.
  void (*run)(const Instruction* code, Index length, const Operand* operands, Index begin, Index end,
              Index vectors);
  // Copies past the caches, but for the ragged ends.
  void (*stream)(std::byte* to, const std::byte* from, Index bytes);
  // Puts end to end, in each row, the `pieces` of `bytes` that lie at `offsets` in that row of `from`.
  void (*join)(Block to, Block from, const Index* offsets, Index rows, Index pieces, Index bytes);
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
