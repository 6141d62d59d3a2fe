// The ops that give NumPy's bits, and are too long to run in registers.
#include "kernels/elementwise/machine.h"
#include "kernels/math/floating.h"
#include "kernels/math/integer.h"

namespace xrt::XRT_ISA {
namespace {

template <class T, class F, class Shared>
[[gnu::noinline, gnu::flatten]] void scalar_loop(const Instruction* code, const Operand* operands,
                                                 Index offset, Index vectors) {
  T* out = address<T>(operands[code->out], offset);
  Vec<T> splat;
  Reader<T> a(operands[code->a], offset, splat);
  const Shared b(read<T>(operands[code->b].data));
  for (Index k = 0; k < vectors; ++k) F{}(a.next(), b).store_unaligned(out + k * kLanes<T>);
}

template <class F, class Operand>
struct WithSecondAs {
  template <class V>
  XRT_INLINE V operator()(V a, V b) const {
    return F{}(a, Operand{b});
  }
};

// A heavy op with a faster way for a scalar second operand. The functor sees a scalar as a Shared,
// and a vector as a Varying.
template <class T, class F, class Shared, class Varying>
void through_memory_by_mode(XRT_HANDLER_PARAMETERS) {
  if (operands[code->b].mode == Mode::scalar) {
    scalar_loop<T, F, Shared>(code, operands, offset, strips->vectors);
  } else {
    memory_loop<T, WithSecondAs<F, Varying>>(code, operands, offset, strips->vectors);
  }
  XRT_NEXT(XRT_LOST);
}

template <class F>
void division(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(Integers{}, [&]<class T>() {
    add_handler<T>(registry, name, {Form::memory},
                   through_memory_by_mode<T, F, math::SharedDivisor<T>, math::LaneDivisors<T>>);
  });
}

template <class List, class F>
void narrow_shift(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(List{}, [&]<class T>() {
    if constexpr (sizeof(T) < math::kNarrowestLaneShift) {
      add_handler<T>(registry, name, {Form::memory}, through_memory_by_mode<T, F, T, Vec<T>>);
    }
  });
}

// The C library fills with instructions that need not read the lines first.
template <class T>
void copy_or_fill(const Instruction* code, const Operand* operands, Index offset, Index vectors) {
  constexpr Index kLongFill = 4 << 10;
  const Operand& source = operands[code->a];
  if (source.mode == Mode::scalar && vectors * kVectorBytes >= kLongFill) {
    const auto byte = read<std::uint8_t>(source.data);
    if (read<T>(source.data) == T(-1) / 0xFF * byte) {
      __builtin_memset(address<T>(operands[code->out], offset), byte, vectors * kVectorBytes);
      return;
    }
  }
  memory_loop<T, decltype([](Vec<T> x) { return x; })>(code, operands, offset, vectors);
}

}  // namespace

void add_heavy_ops(Kernels& /*kernels*/, Registry& registry) {
  EitherSign either_sign(registry);
  for_each_type(Unsigned{}, [&]<class T>() {
    registry.add_op("copy", dtype_of<T>, {Form::single_op},
                    reinterpret_cast<Handler>(SingleOpLoop{copy_or_fill<T>}));
  });
  narrow_shift<Unsigned>(either_sign, "left_shift", [](auto a, auto b) { return math::left_shift(a, b); });
  narrow_shift<Integers>(registry, "right_shift", [](auto a, auto b) { return math::right_shift(a, b); });
  division(registry, "truncate_divide", [](auto a, const auto& b) { return math::truncate_divide(a, b); });
  division(registry, "floor_divide", [](auto a, const auto& b) { return math::integer_floor_divide(a, b); });
  division(registry, "fmod", [](auto a, const auto& b) { return math::integer_fmod(a, b); });
  division(registry, "remainder", [](auto a, const auto& b) { return math::integer_remainder(a, b); });
  heavy<Integers>(registry, "gcd", [](auto a, auto b) { return math::gcd(a, b); });
  heavy<Unsigned>(either_sign, "power", [](auto a, auto b) { return math::integer_power(a, b); });

  heavy<Floats>(registry, "nextafter", [](auto a, auto b) { return math::nextafter(a, b); });
  heavy<Floats>(registry, "ldexp", [](auto a, auto b) { return math::ldexp(a, b); });
  heavy<Floats>(registry, "fmod", [](auto a, auto b) { return math::fmod(a, b); });
  heavy<Floats>(registry, "remainder", [](auto a, auto b) { return math::remainder(a, b); });
  heavy<Floats>(registry, "floor_divide", [](auto a, auto b) { return math::floor_divide(a, b); });
  // For the one value of each row in a tile, where most of a strip would be wasted.
  heavy<Floats>(registry, "divide", [](auto a, auto b) { return a / b; });
  heavy<Floats>(registry, "sqrt", [](auto x) { return xsimd::sqrt(x); });
}

}  // namespace xrt::XRT_ISA
