// A fused step's tile program: loads, stages and stores that run on one small 2-D tile after another.
#pragma once

#include <vector>

#include "runtime/backend.h"
#include "runtime/record.h"
#include "runtime/sizes.h"

namespace xrt {

// The first three are operands in memory, and come first among a loop's operands.
XRT_ENUM(Role, load, store,
         raw,        // a stage walks its strides itself
         slot,       // a tile that one stage leaves for another
         broadcast,  // a value for each row, seen along the row
         temporary,  // a strip within one run
         constant)

struct OperandSpec {
  Role role;
  int item;
  bool per_row;     // one element for each row of a reduction
  bool may_splat;   // all its readers take a scalar for a row
  bool may_stride;  // all its readers widen its bytes to 32 bits
  bool is_flat;     // a stage that touches it would sooner see a tile as one run of elements
  bool write_only;  // a run stores it from registers, and no stage reads it back
  std::uint64_t bits;
};

XRT_ENUM(StageKind, chain, cast, reduce, softmax, normalize, broadcast, gather, iota)

struct Moving {
  int operand;
  int item;  // the stage's, or 1 for bytes that it widens or narrows to
};

struct Stage {
  StageKind kind;
  bool per_row;
  int item;  // of the result
  std::vector<int> reads, writes;
  std::vector<Instruction> code;  // run
  Instruction single_op{};        // run: if it has one op, that as a SingleOpLoop
  std::vector<Moving> moving{};   // the reads, then the writes
  bool is_heavy = false;          // run: it has an op that loops over the strip
  int source_item = 0;            // cast
  Cast cast = nullptr;
  const Reducer* reducer = nullptr;  // with a second operand, a pair as in FloatKernels
  Summand summand = Summand::plain;
  Reg length = 0, stride = 0;  // gather: of the table's indexed axis
  int fault = 0;
  RowJob row_job{};                       // softmax and normalize: its numbers
  int addend = -1, gain = -1, bias = -1;  // and the operands that it has
};

struct Loop {
  const Backend* backend;
  std::vector<OperandSpec> operands;
  std::vector<Stage> stages;  // with none, operand 0 is copied to operand 1
  std::uint32_t row_axes;     // a bit for each axis that is reduced or normalised
  bool has_chains;
  bool has_row_kernel;
  bool needs_whole_rows;  // a row's results are used within the loop
  int leader;             // the operand whose memory order the loops follow
  int widest;
  int traffic;         // bytes that an element takes in its largest load and in its stores
  int footprint;       // and in all operands and buffers
  double nanoseconds;  // for an element, roughly
};

// From a `LoopRecord`.
Loop link_loop(const Record& record, const Backend& backend);

}  // namespace xrt
