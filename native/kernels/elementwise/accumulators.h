// Macros by which a handler changes an accumulator and reads an operand.
//
// Accumulator 0 is the handlers' vector arguments. With AVX-512 and GCC, the build reserves 16 registers for
// two more accumulators. It does so in light_ops.cpp alone, so no other source file may include this.
#pragma once

#include <array>
#include <numeric>

#include "kernels/elementwise/machine.h"
#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA {

#ifdef XRT_ACCUMULATORS
register Register acc1_0 asm("zmm16"), acc1_1 asm("zmm17"), acc1_2 asm("zmm18"), acc1_3 asm("zmm19"),
    acc1_4 asm("zmm20"), acc1_5 asm("zmm21"), acc1_6 asm("zmm22"), acc1_7 asm("zmm23");
register Register acc2_0 asm("zmm24"), acc2_1 asm("zmm25"), acc2_2 asm("zmm26"), acc2_3 asm("zmm27"),
    acc2_4 asm("zmm28"), acc2_5 asm("zmm29"), acc2_6 asm("zmm30"), acc2_7 asm("zmm31");
#define XRT_GET(accumulator, k) ((accumulator) == 0 ? r##k : (accumulator) == 1 ? acc1_##k : acc2_##k)
#define XRT_CHANGE(HOW, k, with)                        \
  if constexpr (kAccumulator == 0) HOW(r##k, with);     \
  if constexpr (kAccumulator == 1) HOW(acc1_##k, with); \
  if constexpr (kAccumulator == 2) HOW(acc2_##k, with)
inline constexpr int kAccumulators = 3;
#else
#define XRT_GET(accumulator, k) r##k
#define XRT_CHANGE(HOW, k, with) HOW(r##k, with)
inline constexpr int kAccumulators = 1;
#endif

#ifdef XRT_X86
// The compiler has to finish each vector in turn, so it keeps to the order of memory and spills nothing.
#define XRT_ASSIGN(target, value)    \
  do {                               \
    (target) = untyped(value);       \
    asm volatile("" : "+v"(target)); \
  } while (false)
#else
#define XRT_ASSIGN(target, value) (target) = untyped(value)
#endif
#define XRT_SET(k, value) XRT_CHANGE(XRT_ASSIGN, k, value)
#define XRT_IN_TURN(F) \
  F(0, 1);             \
  F(1, 2);             \
  F(2, 3);             \
  F(3, 4);             \
  F(4, 5);             \
  F(5, 6);             \
  F(6, 7);             \
  F(7, 8)

#ifdef __AVX512F__
// A 64-byte load that crosses a line is slow. So whole lines are read instead, and shifted into place.
class Lines {
 public:
  XRT_INLINE Lines(const void* strip, Index shift)
      : permutation(read<__m512i>(reinterpret_cast<const std::byte*>(kWords.data()) + shift)),
        first_(static_cast<const std::byte*>(strip) - shift) {}
  XRT_INLINE Vec<float> operator[](Index k) const { return read<Vec<float>>(first_ + k * kVectorBytes); }

  __m512i permutation;

 private:
  alignas(kVectorBytes) static constexpr auto kWords = [] {
    std::array<int, 2 * kLanes<int>> words{};
    std::iota(words.begin(), words.end(), 0);
    return words;
  }();
  const std::byte* first_;
};

// The intrinsic would go through a copy.
#define XRT_SHIFT(line, next) \
  asm volatile("vpermt2ps %2, %1, %0" : "+v"(line) : "v"(lines.permutation), "v"(Register(next)))
#define XRT_IF_SHIFTED(READ)                                         \
  if (const Index shift = reinterpret_cast<Index>(data) & slack;     \
      shift != 0 && (sizeof(T) >= 4 || shift % 4 == 0)) [[likely]] { \
    Lines lines(data, shift);                                        \
    READ();                                                          \
    return XRT_NEXT(XRT_KEEP);                                       \
  }
#else
#define XRT_IF_SHIFTED(READ)
#endif

// Runs XRT_USE(k, vector) on each vector of an operand, and goes on to the next instruction.
#define XRT_READ(operand, SHIFTED_READ)               \
  const T* data = address<T>(operand, offset);        \
  if ((operand).mode < Mode::adjacent) [[unlikely]] { \
    if ((operand).mode != Mode::prefetched) {         \
      const Vec<T> scalar(*data);                     \
      XRT_IN_TURN(XRT_USE_SCALAR);                    \
      return XRT_NEXT(XRT_KEEP);                      \
    }                                                 \
    prefetch_strip(data);                             \
  }                                                   \
  XRT_IF_SHIFTED(SHIFTED_READ)                        \
  XRT_IN_TURN(XRT_USE_MEMORY);                        \
  return XRT_NEXT(XRT_KEEP)
#define XRT_USE_SCALAR(k, next) XRT_USE(k, scalar)
#define XRT_USE_MEMORY(k, next) XRT_USE(k, vector_at(data, k))
#define XRT_USE_ACCUMULATOR(k, next) XRT_USE(k, typed<T>(XRT_GET(kSource, k)))
#define XRT_USE_LINES()     \
  Register line = lines[0]; \
  XRT_IN_TURN(XRT_USE_SHIFTED)
#define XRT_USE_SHIFTED(k, next)                       \
  {                                                    \
    const Register high = math::finished(lines[next]); \
    XRT_SHIFT(line, high);                             \
    XRT_USE(k, typed<T>(line));                        \
    line = high;                                       \
  }

}  // namespace xrt::XRT_ISA
