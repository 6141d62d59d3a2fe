// One pass over memory.
#pragma once

#include <exception>
#include <utility>

#include "runtime/axes.h"

namespace xrt {

class Worker;

// Data that a step refuses. Python words the message.
struct Fault : std::exception {
  Fault(int tag, Index value, Index limit) : tag(tag), value(value), limit(limit) {}
  int tag;
  Index value, limit;
};

// A negative index counts from the end.
inline Index checked_index(Index index, Index length, int tag) {
  const Index place = index + (length & -Index{index < 0});
  if (static_cast<std::uint64_t>(place) >= static_cast<std::uint64_t>(length))
    throw Fault(tag, index, length);
  return place;
}

class Step {
 public:
  Step(std::vector<Reg> shape, std::vector<Access> accesses)
      : shape(std::move(shape)), accesses(std::move(accesses)) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void run(Worker& self) const = 0;

  std::vector<Reg> shape;
  std::vector<Access> accesses;               // each with a stride for each axis of the shape
  std::vector<std::pair<Reg, Reg>> in_arena;  // the offset and size of what it may touch there, for ASan
};

}  // namespace xrt
