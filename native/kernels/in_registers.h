// The instructions that work on strips in registers. Bank 0 is the handlers' arguments. Only light_ops.cpp
// has them, since the build may set half of that file's registers aside as two more banks.
#pragma once

#include <array>
#include <numeric>

#include "kernels/machine.h"
#include "kernels/math/primitives.h"
#include "kernels/vectors.h"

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

template <class T, class F, int kBank>
[[gnu::flatten]] void unary(XRT_HANDLER_PARAMETERS) {
#define XRT_APPLY(k, next) XRT_SET(k, F{}(typed<T>(XRT_GET(kBank, k))))
  XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

template <class T, class F, int kBank, int kSource>
[[gnu::flatten]] void binary(XRT_HANDLER_PARAMETERS) {
#define XRT_USE(k, operand) XRT_SET(k, F{}(typed<T>(XRT_GET(kBank, k)), operand))
  if constexpr (kSource == kPort) {
    XRT_READ(ports[code->a], XRT_USE_LINES);
  } else if constexpr (kSource == kConstant) {
    const Vec<T> scalar(read<T>(&code->bits));
    XRT_IN_TURN(XRT_USE_SCALAR);
  } else {
    XRT_IN_TURN(XRT_USE_BANK);
  }
#undef XRT_USE
  XRT_NEXT(XRT_KEEP);
}

template <class F>
struct Reversed {
  template <class V>
  XRT_INLINE auto operator()(V a, V b) const {
    return F{}(b, a);
  }
};

// Calls `body(bank, source)` for each pair that an op on T has.
template <class T, class Body>
void for_each_operand_pair(Body body) {
  unroll<kBanks>([&]<int kBank>(std::integral_constant<int, kBank> bank) {
    body(bank, std::integral_constant<int, kPort>{});
    // Without these, the port serves, a little more slowly.
    if constexpr (std::is_floating_point_v<T>) body(bank, std::integral_constant<int, kConstant>{});
    unroll<kBanks>([&](auto source) {
      if constexpr (source != kBank) body(bank, source);
    });
  });
}

// An op of a few machine instructions: it is unrolled over the strip. `Swapped` takes its operands in the
// other order.
template <class List, class F, class Swapped = Reversed<F>>
void light(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(List{}, [&]<class T>() {
    add_sweep<T, F>(registry, name);
    if constexpr (Unary<F, T>) {
      unroll<kBanks>(
          [&](auto bank) { add_handler<T>(registry, name, {Form::accumulate, bank}, unary<T, F, bank>); });
    } else {
      for_each_operand_pair<T>([&](auto bank, auto source) {
        add_handler<T>(registry, name, {Form::accumulate, bank, source}, binary<T, F, bank, source>);
        add_handler<T>(registry, name, {Form::reversed, bank, source}, binary<T, Swapped, bank, source>);
      });
    }
  });
}

template <class List, class F>
void commutative(Registry& registry, const char* name, F functor) {
  light<List, F, F>(registry, name, functor);
}

// Each of the first ports has loads of its own. The processor prefetches for a load instruction that keeps to
// one stream, and not having to look the port up shortens the wait for the strip.
template <class T, int kBank, int kOwnPort>
[[gnu::flatten]] void load(XRT_HANDLER_PARAMETERS) {
#define XRT_USE XRT_SET
#define XRT_SET_LINE(k, next) XRT_SET(k, lines[k])
#define XRT_SHIFT_LINE(k, next) XRT_CHANGE(XRT_SHIFT, k, XRT_GET(kBank, next))
#define XRT_LOAD_LINES()                                                     \
  XRT_IN_TURN(XRT_SET_LINE);                                                 \
  [[maybe_unused]] const Register r8 = lines[8], bank1_8 = r8, bank2_8 = r8; \
  XRT_IN_TURN(XRT_SHIFT_LINE)
  XRT_READ(ports[kOwnPort >= 0 ? kOwnPort : code->a], XRT_LOAD_LINES);
#undef XRT_USE
}

// The compiler would put the stores out of order, which is slower.
XRT_INLINE void store_in_turn(float* to, Vec<float> value) {
  value.store_unaligned(to);
  asm volatile("" ::: "memory");
}

template <int kBank>
void store(XRT_HANDLER_PARAMETERS) {
  using T = float;
  const Port& port = ports[code->out];
  T* data = address<T>(port, offset);
  if (port.mode < 0 && is_aligned(data)) [[unlikely]] {
#define XRT_APPLY(k, next) store_uncached(data + (k) * kLanes<T>, XRT_GET(kBank, k))
    XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
    return XRT_NEXT(XRT_KEEP);
  }
#define XRT_APPLY(k, next) store_in_turn(data + (k) * kLanes<T>, XRT_GET(kBank, k))
  XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

// Goes on to the next strip itself: a return and a call between uncached stores would cost a third of their
// speed.
inline void stop(XRT_HANDLER_PARAMETERS) {
  if (offset == course->last) return;
  offset = lesser(offset + Index{kStripVectors} * kVectorBytes, course->last);
  slack = offset + kVectorBytes <= course->last ? kVectorBytes - 1 : 0;
  code = course->start;
  XRT_GO(code, XRT_KEEP);
}

inline void add_moves(Registry& registry) {
  static constexpr std::array kLoads{"load", "load0", "load1", "load2", "load3", "load4", "load5"};
  const auto second = [](auto /*old*/, auto value) { return value; };
  for_each_type(Unsigned{}, [&]<class T>() {
    unroll<kBanks>([&]<int kBank>(std::integral_constant<int, kBank>) {
      unroll<kLoads.size()>([&](auto k) {
        add_handler<T>(registry, kLoads[k], {Form::accumulate, kBank}, load<T, kBank, k - 1>);
      });
      unroll<kBanks>([&](auto source) {
        add_handler<T>(registry, "load", {Form::accumulate, kBank, source},
                       binary<T, decltype(second), kBank, source>);
      });
      add_handler<T>(registry, "store", {Form::accumulate, kBank}, store<kBank>);
    });
    add_handler<T>(registry, "stop", {Form::accumulate}, stop);
  });
}

}  // namespace xrt::XRT_ISA
