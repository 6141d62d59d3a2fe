// The accumulator machine's outer loop, and the table of everything in this instruction set.
#include "kernel_files.h"
#include "kernels/elementwise/machine.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

void run_chain(const Instruction* code, Index length, const Operand* operands, Index begin, Index end,
               Index vectors) {
  constexpr Index kStrip = Index{kStripVectors} * kVectorBytes;
  // Without optimisation a tail call takes stack, so only this many bytes are covered at a time.
  const Index most = kStrip << (10 - lesser(std::bit_width(static_cast<std::uint64_t>(length)), 10));
  for (; begin < end; begin += most) {
    const Strips strips{code, lesser(begin + most, end) - kStrip, vectors};
    reinterpret_cast<ChainHandler>(code->handler)(code, operands, lesser(begin, strips.last), 0, &strips,
                                                  XRT_EACH_VECTOR(XRT_LOST));
  }
#ifdef __AVX__
  // Handlers take vectors, so the compiler leaves this out, and the caller's next SSE instruction would
  // stall.
  _mm256_zeroupper();
#endif
}

using Byte = std::uint8_t;

template <class T>
XRT_INLINE void fill_with(std::byte* strip, const std::byte* from, Index bytes) {
  const Vec<T> zeros(0);
  const Index whole = bytes & -kVectorBytes;
  unroll<kStripVectors>([&](Index k) {
    const Index at = k * kVectorBytes;
    write(strip + at, at < whole ? read<Vec<T>>(from + at) : zeros);
  });
  if (whole < bytes)
    write(strip + whole,
          load_first(reinterpret_cast<const T*>(from + whole), (bytes - whole) / sizeof(T), zeros));
}

// Before AVX-512, only words have a masked load.
void fill_strip(std::byte* strip, const std::byte* from, Index bytes) {
  bytes % 4 == 0 ? fill_with<std::uint32_t>(strip, from, bytes) : fill_with<Byte>(strip, from, bytes);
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
  kernels.run_chain = run_chain;
  kernels.fill_strip = fill_strip;
  kernels.drain_strip = drain_strip;
}

}  // namespace xrt::XRT_ISA
