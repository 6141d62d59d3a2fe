// Instructions of the accumulator machine, which runs chains of elementwise ops.
//
// A chain is a list of instructions whose ops all have one lane width. It runs on one strip of kStripVectors
// vectors after another. An accumulator is a set of registers that holds a strip from op to op, so that
// intermediate values are not stored. Each instruction names a handler, the function that does its op, and
// the operands that the handler reads or writes in memory.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace xrt {

using Index = std::int64_t;
using Handler = void (*)();  // its true type names the vector registers of one instruction set

inline constexpr int kStripVectors = 8;

// How a handler accesses an operand. Modes that need a branch of their own are negative, so that one test
// rules them all out.
enum class Mode : std::int8_t {
  scalar = -3,        // one element for all lanes
  prefetched = -2,    // adjacent elements, whose loads also prefetch
  non_temporal = -1,  // adjacent elements, whose stores bypass the caches if they are aligned
  adjacent = 0,       // each strip follows the one before
  strip,              // one strip of memory, used again for every strip of the chain
  spaced_bytes,       // bytes that lie `byte_stride` apart, and are widened to 32 bits
};

inline constexpr int kWidestByteStride = 4;

struct Operand {
  Operand() = default;
  [[gnu::always_inline]] Operand(std::byte* data, Mode mode, std::uint8_t byte_stride = 1)
      : data(data),
        offset_mask(mode == Mode::scalar || mode == Mode::strip ? 0 : -1),
        mode(mode),
        byte_stride(byte_stride),
        unused(0) {}

  std::byte* data;
  std::int32_t offset_mask;  // the strip at `offset` lies at `data + (offset & offset_mask)`
  Mode mode;
  std::uint8_t byte_stride;  // 1, unless the mode is `spaced_bytes`
  std::uint16_t unused;      // or GCC would copy it in overlapping halves, on which the next load stalls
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
         single_op,   // like `memory`, but as a SingleOpLoop over any number of vectors
         single_test  // the same for a predicate, whose truths go out as whole vectors of bytes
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

// A chain of one op gains nothing from the accumulator, so it runs as an ordinary loop.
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
