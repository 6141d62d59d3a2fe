// The accumulator machine's outer loop, and the table of everything in this instruction set.
#include "kernel_files.h"
#include "kernels/machine.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

void run(const Instruction* code, Index length, const Operand* operands, Index begin, Index end,
         Index vectors) {
  constexpr Index kStrip = Index{kStripVectors} * kVectorBytes;
  // Bounds the stack in builds whose handlers call each other instead of jumping.
  const Index most = kStrip << (10 - lesser(std::bit_width(static_cast<std::uint64_t>(length)), 10));
  for (; begin < end; begin += most) {
    const Course course{code, lesser(begin + most, end) - kStrip, vectors};
    reinterpret_cast<ChainHandler>(code->handler)(code, operands, lesser(begin, course.last), 0, &course,
                                                  XRT_EACH_VECTOR(XRT_LOST));
  }
}

using Byte = std::uint8_t;

void fill_strip(std::byte* strip, const std::byte* from, Index bytes) {
  const Vec<Byte> zeros(0);
  unroll<kStripVectors>([&](Index k) {
    const Index at = k * kVectorBytes;
    write(strip + at,
          at < bytes ? load_first(reinterpret_cast<const Byte*>(from + at), bytes - at, zeros) : zeros);
  });
}

void drain_strip(std::byte* to, const std::byte* strip, Index bytes) {
  for (Index at = 0; at < bytes; at += kVectorBytes) {
    store_first(reinterpret_cast<Byte*>(to + at), bytes - at, read<Vec<Byte>>(strip + at));
  }
}

}  // namespace

// Each other source file `name.cpp` of this folder defines `add_name`. The build lists them.
#define XRT_DECLARE(name) void add_##name(Kernels& kernels, Registry& registry);
XRT_KERNEL_FILES(XRT_DECLARE)

void describe(Kernels& kernels, Registry& registry) {
#define XRT_ADD(name) add_##name(kernels, registry);
  XRT_KERNEL_FILES(XRT_ADD)
  kernels.vector_bytes = kVectorBytes;
  kernels.run = run;
  kernels.fill_strip = fill_strip;
  kernels.drain_strip = drain_strip;
}

}  // namespace xrt::XRT_ISA
