// The instructions that work on strips in registers.
#pragma once

#include <array>

#include "kernels/banks.h"

namespace xrt::XRT_ISA {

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
