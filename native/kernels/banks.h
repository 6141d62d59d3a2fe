// How a handler changes a bank and reads a port. Bank 0 is the handlers' arguments. The build may set half of
// the registers aside as two more, in light_ops.cpp, so no other source file may include this.
#pragma once

#include <array>
#include <numeric>

#include "kernels/machine.h"
#include "kernels/math/primitives.h"

namespace xrt::XRT_ISA {

#ifdef XRT_BANKS
register Register bank1_0 asm("zmm16"), bank1_1 asm("zmm17"), bank1_2 asm("zmm18"), bank1_3 asm("zmm19"),
    bank1_4 asm("zmm20"), bank1_5 asm("zmm21"), bank1_6 asm("zmm22"), bank1_7 asm("zmm23");
register Register bank2_0 asm("zmm24"), bank2_1 asm("zmm25"), bank2_2 asm("zmm26"), bank2_3 asm("zmm27"),
    bank2_4 asm("zmm28"), bank2_5 asm("zmm29"), bank2_6 asm("zmm30"), bank2_7 asm("zmm31");
#define XRT_GET(bank, k) ((bank) == 0 ? r##k : (bank) == 1 ? bank1_##k : bank2_##k)
#define XRT_CHANGE(HOW, k, with)                  \
  if constexpr (kBank == 0) HOW(r##k, with);      \
  if constexpr (kBank == 1) HOW(bank1_##k, with); \
  if constexpr (kBank == 2) HOW(bank2_##k, with)
inline constexpr int kBanks = 3;
#else
#define XRT_GET(bank, k) r##k
#define XRT_CHANGE(HOW, k, with) HOW(r##k, with)
inline constexpr int kBanks = 1;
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
      : picks(read<__m512i>(reinterpret_cast<const std::byte*>(kWords.data()) + shift)),
        first_(static_cast<const std::byte*>(strip) - shift) {}
  XRT_INLINE Vec<float> operator[](Index k) const { return read<Vec<float>>(first_ + k * kVectorBytes); }

  __m512i picks;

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
  asm volatile("vpermt2ps %2, %1, %0" : "+v"(line) : "v"(lines.picks), "v"(Register(next)))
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

// Runs XRT_USE(k, vector) on each vector of a port, and goes on to the next instruction.
#define XRT_READ(port, SHIFTED_READ)        \
  const T* data = address<T>(port, offset); \
  if ((port).mode < 0) [[unlikely]] {       \
    if ((port).mode != kUncached) {         \
      const Vec<T> scalar(*data);           \
      XRT_IN_TURN(XRT_USE_SCALAR);          \
      return XRT_NEXT(XRT_KEEP);            \
    }                                       \
    fetch_ahead(data);                      \
  }                                         \
  XRT_IF_SHIFTED(SHIFTED_READ)              \
  XRT_IN_TURN(XRT_USE_MEMORY);              \
  return XRT_NEXT(XRT_KEEP)
#define XRT_USE_SCALAR(k, next) XRT_USE(k, scalar)
#define XRT_USE_MEMORY(k, next) XRT_USE(k, vector_at(data, k))
#define XRT_USE_BANK(k, next) XRT_USE(k, typed<T>(XRT_GET(kSource, k)))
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
