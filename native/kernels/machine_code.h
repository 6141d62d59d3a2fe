// Instructions of the accumulator machine, which runs a chain of same-width ops on a strip of
// kStripVectors vectors that stays in registers from op to op.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace xrt {

using Index = std::int64_t;
using Handler = void (*)();  // its true type names the vector registers of one instruction set

inline constexpr int kStripVectors = 8;

// An operand's address is `data + (offset & mode)`. Offsets are whole strips, so their low bits
// are free to tell the modes apart.
enum Mode : std::int8_t {
  kStream = -1,    // moves along with the strip
  kUncached = -2,  // a stream whose aligned stores bypass the caches
  kStrip = 0,      // one strip, reused
  kScalar = 1,     // one element for all lanes
};

struct Port {
  std::byte* data;
  std::intptr_t mode;
};

struct Instruction {
  Handler handler;
  std::int32_t a, b, out;  // ports
};

// Where an op finds its operands and leaves its result.
enum class Form : std::uint8_t {
  accumulate,  // accumulator = f(accumulator[, a[, b]])
  reversed,    // accumulator = f(a, accumulator)
  memory,      // out = f(a[, b]), and the accumulator is lost
};

// Converts `count` adjacent elements; touches no byte beyond them.
using Cast = void (*)(void* out, const void* in, Index count);

// Receives each kernel of an instruction set once, when that set is first used.
class Registry {
 public:
  virtual void add_op(const char* name, DType dtype, Form form, Handler handler) = 0;
  virtual void add_cast(DType from, DType to, Cast cast) = 0;

 protected:
  ~Registry() = default;
};

}  // namespace xrt
