// Instructions of the accumulator machine, which runs a chain of same-width ops on strips of
// kStripVectors vectors. An accumulator is a set of registers that holds a strip from op to op.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace xrt {

using Index = std::int64_t;
using Handler = void (*)();  // its true type names the vector registers of one instruction set

inline constexpr int kStripVectors = 8;

// An operand's address is `data + (offset & mode)`. The rarer modes are negative, so one test rules them out.
enum Mode : Index {
  kStream = INT64_MAX,  // moves along with the strip
  kStrip = 0,           // one strip, reused
  kUncached = -1,       // a stream too long for the caches: loads fetch ahead, and aligned stores bypass them
  kScalar = INT64_MIN,  // one element for all lanes
};

// Bytes that are widened to 32 bits may also have their stride as their mode, from 2 up to this.
inline constexpr int kWidestByteStride = 4;

struct Operand {
  std::byte* data;
  Mode mode;
};

struct Instruction {
  Handler handler;
  std::int32_t a, b, out;  // operands
  std::uint64_t bits;      // of operand a, if it is a constant
};

// Where an op finds its operands and leaves its result.
XRT_ENUM(Form,
         accumulate,  // accumulator = f(accumulator[, a])
         reversed,    // accumulator = f(a, accumulator)
         memory,      // out = f(a[, b]), and the accumulators are lost
         single_op    // the same for any number of vectors, as a SingleOpLoop and not as part of a chain
)

// Where `a` is: in one of the accumulators, which count from 0, or else one of these.
inline constexpr int kOperand = -1;
inline constexpr int kConstant = -2;

struct Variety {
  Form form = Form::accumulate;
  int accumulator = 0;
  int source = kOperand;
  auto operator<=>(const Variety&) const = default;
};

// One op gains nothing from the accumulator, and a plain loop streams better.
using SingleOpLoop = void (*)(const Instruction* op, const Operand* operands, Index offset, Index vectors);

// Converts `count` adjacent elements; touches no byte beyond them.
using Cast = void (*)(void* out, const void* in, Index count);

// Receives each kernel of an instruction set once, when that set is first used.
class Registry {
 public:
  virtual void add_op(const char* name, DType dtype, Variety variety, Handler handler) = 0;
  virtual void add_cast(DType from, DType to, Cast cast) = 0;

  // A kernel of any signature, which a step finds again with `Backend::kernel`.
  template <class Function>
  [[gnu::always_inline]] void add_kernel(const char* name, DType dtype, Function* kernel) {
    add_op(name, dtype, {}, reinterpret_cast<Handler>(kernel));
  }

 protected:
  ~Registry() = default;
};

}  // namespace xrt
