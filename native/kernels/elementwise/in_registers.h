// The handlers that work on accumulators: light ops, loads and stores.
#pragma once

#include <array>

#include "kernels/elementwise/accumulators.h"

namespace xrt::XRT_ISA {

template <class T, class F, int kAccumulator>
[[gnu::flatten]] void unary(XRT_HANDLER_PARAMETERS) {
#define XRT_APPLY(k, next) XRT_SET(k, F{}(typed<T>(XRT_GET(kAccumulator, k))))
  XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

template <class T, class F, int kAccumulator, int kSource>
[[gnu::flatten]] void binary(XRT_HANDLER_PARAMETERS) {
#define XRT_USE(k, operand) XRT_SET(k, F{}(typed<T>(XRT_GET(kAccumulator, k)), operand))
  if constexpr (kSource == kOperand) {
    XRT_READ(operands[code->a], XRT_USE_LINES);
  } else if constexpr (kSource == kConstant) {
    const Vec<T> scalar(read<T>(&code->bits));
    XRT_IN_TURN(XRT_USE_SCALAR);
  } else {
    XRT_IN_TURN(XRT_USE_ACCUMULATOR);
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

// Calls `body(accumulator, source)` for each pair that an op on T has.
template <class T, class Body>
void for_each_operand_pair(Body body) {
  unroll<kAccumulators>([&]<int kAccumulator>(std::integral_constant<int, kAccumulator> accumulator) {
    body(accumulator, std::integral_constant<int, kOperand>{});
    // Integer ops read a constant as a scalar operand instead, which is a little slower.
    if constexpr (std::is_floating_point_v<T>) body(accumulator, std::integral_constant<int, kConstant>{});
    unroll<kAccumulators>([&](auto source) {
      if constexpr (source != kAccumulator) body(accumulator, source);
    });
  });
}

// An op of a few machine instructions: it is unrolled over the strip. `Swapped` takes its operands in the
// other order.
template <class List, class F, class Swapped = Reversed<F>>
void light(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(List{}, [&]<class T>() {
    add_single_op_loop<T, F>(registry, name);
    if constexpr (Unary<F, T>) {
      unroll<kAccumulators>([&](auto accumulator) {
        add_handler<T>(registry, name, {Form::accumulate, accumulator}, unary<T, F, accumulator>);
      });
    } else {
      for_each_operand_pair<T>([&](auto accumulator, auto source) {
        add_handler<T>(registry, name, {Form::accumulate, accumulator, source},
                       binary<T, F, accumulator, source>);
        add_handler<T>(registry, name, {Form::reversed, accumulator, source},
                       binary<T, Swapped, accumulator, source>);
      });
    }
  });
}

template <class List, class F>
void commutative(Registry& registry, const char* name, F functor) {
  light<List, F, F>(registry, name, functor);
}

// Each of the first operands has a load handler of its own. The processor prefetches better for an
// instruction that keeps to one array, and the address is known sooner if the operand's number need not be
// read.
template <class T, int kAccumulator, int kOwnOperand>
[[gnu::flatten]] void load(XRT_HANDLER_PARAMETERS) {
#define XRT_USE XRT_SET
#define XRT_SET_LINE(k, next) XRT_SET(k, lines[k])
#define XRT_SHIFT_LINE(k, next) XRT_CHANGE(XRT_SHIFT, k, XRT_GET(kAccumulator, next))
#define XRT_LOAD_LINES()                                                   \
  XRT_IN_TURN(XRT_SET_LINE);                                               \
  [[maybe_unused]] const Register r8 = lines[8], acc1_8 = r8, acc2_8 = r8; \
  XRT_IN_TURN(XRT_SHIFT_LINE)
  XRT_READ(operands[kOwnOperand >= 0 ? kOwnOperand : code->a], XRT_LOAD_LINES);
#undef XRT_USE
}

// The compiler would put the stores out of order, which is slower.
XRT_INLINE void store_in_turn(float* to, Vec<float> value) {
  value.store_unaligned(to);
  asm volatile("" ::: "memory");
}

template <int kAccumulator>
void store(XRT_HANDLER_PARAMETERS) {
  using T = float;
  const Operand& operand = operands[code->out];
  T* data = address<T>(operand, offset);
  if (operand.mode == Mode::non_temporal && is_aligned(data)) [[unlikely]] {
#define XRT_APPLY(k, next) store_non_temporal(data + (k) * kLanes<T>, XRT_GET(kAccumulator, k))
    XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
    return XRT_NEXT(XRT_KEEP);
  }
#define XRT_APPLY(k, next) store_in_turn(data + (k) * kLanes<T>, XRT_GET(kAccumulator, k))
  XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

// Ends a chain, and starts it again on the next strip. A return and a call between non-temporal stores would
// cost a third of their speed.
inline void stop(XRT_HANDLER_PARAMETERS) {
  if (offset == strips->last) return;
  offset = lesser(offset + Index{kStripVectors} * kVectorBytes, strips->last);
  slack = offset + kVectorBytes <= strips->last ? kVectorBytes - 1 : 0;
  code = strips->start;
  XRT_GO(code, XRT_KEEP);
}

inline void add_moves(Registry& registry) {
  static constexpr std::array kLoads{"load", "load0", "load1", "load2", "load3", "load4", "load5"};
  const auto second = [](auto /*old*/, auto value) { return value; };
  for_each_type(Unsigned{}, [&]<class T>() {
    unroll<kAccumulators>([&]<int kAccumulator>(std::integral_constant<int, kAccumulator>) {
      unroll<kLoads.size()>([&](auto k) {
        add_handler<T>(registry, kLoads[k], {Form::accumulate, kAccumulator}, load<T, kAccumulator, k - 1>);
      });
      unroll<kAccumulators>([&](auto source) {
        add_handler<T>(registry, "load", {Form::accumulate, kAccumulator, source},
                       binary<T, decltype(second), kAccumulator, source>);
      });
      add_handler<T>(registry, "store", {Form::accumulate, kAccumulator}, store<kAccumulator>);
    });
    add_handler<T>(registry, "stop", {Form::accumulate}, stop);
  });
}

}  // namespace xrt::XRT_ISA
