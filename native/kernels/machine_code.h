// Instructions of the accumulator machine, which runs a chain of same-width ops on a strip of
// kStripVectors vectors that stays in registers from op to op.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace xrt {

using Index = std::int64_t;
using Handler = void (*)();  // its true type names the vector registers of one instruction set

inline constexpr int kStripVectors = 8;

// An operand's address is `data + (offset & mode)`.
enum Mode : Index {
  kStream = -1,  // moves along with the strip
  kUncached =
      INT64_MAX,  // a stream too long for the caches: loads fetch ahead, and aligned stores bypass them
  kStrip = 0,     // one strip, reused
  kScalar = 1,    // one element for all lanes
};

struct Port {
  std::byte* data;
  Mode mode;
};

struct Instruction {
  Handler handler;
  std::int32_t a, b, out;  // ports; but for the last of a chain, b is the chain's length
  std::uint64_t bits;      // of port a, if it is a constant
};

// Where an op finds its operands and leaves its result.
enum class Form : std::uint8_t {
  accumulate,  // accumulator = f(accumulator[, a[, b]])
  reversed,    // accumulator = f(a, accumulator)
  memory,      // out = f(a[, b]), and the accumulator is lost
  alone,       // the same for any number of vectors, as a Sweep and not an instruction of a chain
};

// Where `a` is; or for a load or a store, where the strip goes. A bank is a second strip of registers.
enum class Place : std::uint8_t { port, constant, first_bank, second_bank };

struct Variety {
  Form form;
  Place place = Place::port;
  auto operator<=>(const Variety&) const = default;
};

// One op gains nothing from the accumulator, and a plain loop streams better.
using Sweep = void (*)(const Instruction* op, const Port* ports, Index offset, Index vectors);

// Converts `count` adjacent elements; touches no byte beyond them.
using Cast = void (*)(void* out, const void* in, Index count);

// Receives each kernel of an instruction set once, when that set is first used.
class Registry {
 public:
  virtual void add_op(const char* name, DType dtype, Variety variety, Handler handler) = 0;
  virtual void add_cast(DType from, DType to, Cast cast) = 0;

 protected:
  ~Registry() = default;
};

}  // namespace xrt
