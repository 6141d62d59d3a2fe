// A linked program: the code that works out a call's sizes, and the steps that then run. It never changes.
#pragma once

#include "bands/group.h"

namespace xrt {

// An input or an output.
struct External {
  std::vector<Reg> shape;
  Reg strides;      // the first of as many
  Reg fits;         // 0 if the program cannot step through those strides, and needs a dense copy
  bool is_written;  // an input that steps write in place
};

// An input's element that decides a size.
struct Element {
  Reg out;
  int input;
  Index position;
};

struct Program {
  // From a `ProgramRecord`, and the address of each weight that it numbers.
  Program(const Record& record, const Backend* backend, std::vector<std::byte*> weights);

  int inputs;
  std::vector<External> externals;  // the inputs, then the outputs
  std::vector<Element> elements;
  std::vector<Index> registers;              // their first values
  std::vector<SizeInstruction> shape_code;   // guards, sizes and the arena's plan
  std::vector<SizeInstruction> stride_code;  // what depends on the arrays' strides too
  Reg arena_bytes;
  Reg picoseconds;      // a rough cost of a call
  bool works_in_place;  // its one output may be one of its inputs
  bool writes_inputs;
  std::vector<std::unique_ptr<Step>> steps;
  std::vector<std::unique_ptr<BandGroup>> band_groups;  // in the order of their steps
};

}  // namespace xrt
