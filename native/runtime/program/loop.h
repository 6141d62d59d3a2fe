// A fused loop, linked. It is a list of stages, which all run on one small 2-D tile before the next. A stage
// is a chain of elementwise ops, or one operation such as a cast or a reduction. Stages pass values through
// operands. Nothing here depends on sizes: native/tiling/ chooses the tiles for each call.
#pragma once

#include <optional>
#include <vector>

#include "runtime/cpu/backend.h"
#include "runtime/program/record.h"
#include "runtime/program/sizes.h"

namespace xrt {

// The first three are operands in memory, and come first among a loop's operands.
XRT_ENUM(Role, load, store,
         raw,        // a stage walks its strides itself
         slot,       // a tile that one stage leaves for another
         broadcast,  // a value for each row, seen along the row
         temporary,  // a strip within one chain
         constant)

struct OperandSpec {
  Role role;
  int item;
  bool per_row;        // it has one element for each result of the loop's reductions
  bool may_splat;      // all its readers can take one scalar for a whole row
  bool may_stride;     // all its readers widen its bytes to 32 bits
  bool in_chain;       // a chain or a cast touches it
  bool write_only;     // a stage stores it from registers, and none reads it back
  std::uint64_t bits;  // of a constant
};

XRT_ENUM(StageKind, chain, cast, reduce, softmax, normalize, broadcast, gather, iota)

struct Touched {
  int operand;
  int item;  // the stage's own, or 1 for bytes that a chain widens or narrows to
};

struct Stage {
  StageKind kind;
  bool per_row;  // it makes one element for each result of the loop's reductions
  int item;      // of the result
  std::vector<int> reads, writes;
  std::vector<Instruction> code;   // chain
  Instruction single_op{};         // chain: if it has one op, that as a SingleOpLoop
  Index single_op_bytes = 0;       // the least that it can work on
  std::vector<Touched> touched{};  // the reads, then the writes
  int source_item = 0;             // cast
  Cast cast = nullptr;
  const Reducer* reducer = nullptr;  // with a second operand, a pair as in FloatKernels
  Summand summand = Summand::plain;
  bool any_order = false;            // a reduction of integers gives the same bits in all
  std::optional<bool> decided_by{};  // a reduction of truths has its result once it meets this one
  Reg length = 0, stride = 0;        // gather: of the table's indexed axis
  int fault = 0;
  RowJob row_job{};                       // softmax and normalize: its numbers
  int addend = -1, gain = -1, bias = -1;  // and the operands that it has
};

struct Loop {
  const Backend* backend;
  std::vector<OperandSpec> operands;
  std::vector<Stage> stages;  // with none, operand 0 is copied to operand 1
  std::uint32_t row_axes;     // a bit for each axis that is reduced or normalised
  int reductions;             // how many stages reduce
  int passes;                 // how many work on all of a tile, and not only on its rows' results
  bool has_chains;            // not counting those that are `per_row`
  bool has_row_kernel;
  bool needs_whole_rows;  // a row's results are used within the loop
  bool may_take_columns;  // but only by `per_row` chains and casts, which can lie along any axis
  bool may_stop_early;    // its terms only go into reductions of truths, and cannot fail
  int leader;             // the operand whose memory order the loops follow
  int widest;             // the largest item
  // These are for one element.
  int load_bytes;      // in the widest load
  int store_bytes;     // in all stores
  int footprint;       // in all operands and buffers
  double nanoseconds;  // roughly
};

// Calls `body(stage, number)` on the stages that reduce.
void for_each_reduction(const Loop& loop, auto body) {
  int number = 0;
  for (const Stage& stage : loop.stages) {
    if (stage.kind == StageKind::reduce) body(stage, number++);
  }
}

// From a `LoopRecord`.
Loop link_loop(const Record& record, const Backend& backend);

}  // namespace xrt
