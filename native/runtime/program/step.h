// A step is one pass over memory: a nest of loops, and for each operand a base and a stride for each loop.
// Extents, offsets and strides are register numbers, so one step serves every size.
//
// Each kind of step is one file in native/steps/, which reads its own options and registers itself.
#pragma once

#include <exception>
#include <memory>
#include <utility>

#include "runtime/cpu/backend.h"
#include "runtime/program/axes.h"
#include "runtime/program/record.h"

namespace xrt {

class Worker;
struct Loop;

XRT_ENUM(BufferKind,
         external,  // an input or an output, by its position
         arena,
         weight,  // by its number
         size,    // a register, as an int64 or the bits of a float
         counter  // 0, 1, 2, ...
)

// Where a step finds an operand. The offset and strides are in bytes.
struct Access {
  // A counter is never read: with strides of 1 from this address, its addresses give its values.
  static constexpr Index kCounterOrigin = Index{1} << 32;
  int base;          // among the execution's bases, or -1
  std::byte* fixed;  // if -1
  Reg offset;
  std::vector<Reg> strides;
};

// What turns a program's names and numbers into addresses.
struct Linker {
  const Backend& backend;
  std::vector<std::byte*> weights;
  int externals;
};

// Data that a step refuses. Python words the message, from the fault record of that number.
struct Fault : std::exception {
  Fault(int number, Index value, Index limit) : number(number), value(value), limit(limit) {}
  int number;
  Index value, limit;
};

// A negative index counts from the end.
inline Index checked_index(Index index, Index length, int fault) {
  const Index position = index + (length & -Index{index < 0});
  if (static_cast<std::uint64_t>(position) >= static_cast<std::uint64_t>(length))
    throw Fault(fault, index, length);
  return position;
}

class Step {
 public:
  Step(const Record& record, const Linker& linker);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void run(Worker& self) const = 0;
  // If the step is a fused loop, whose tiling `explain` can show.
  [[nodiscard]] virtual const Loop* loop() const { return nullptr; }

  std::vector<Reg> shape;
  std::vector<Access> accesses;               // each with a stride for each axis of the shape
  std::vector<std::pair<Reg, Reg>> in_arena;  // the offset and size of what it may touch there, for ASan
};

using StepFactory = std::unique_ptr<Step> (*)(const Record& record, const Linker& linker);
void register_step(const char* kind, StepFactory factory);
std::unique_ptr<Step> link_step(const Record& record, const Linker& linker);

// A static one makes records of that kind become steps of class T.
template <class T>
struct StepKind {
  explicit StepKind(const char* kind) {
    register_step(kind, [](const Record& record, const Linker& linker) -> std::unique_ptr<Step> {
      return std::make_unique<T>(record, linker);
    });
  }
};

}  // namespace xrt
