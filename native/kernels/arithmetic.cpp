// The ops that have one right answer, and give NumPy's bits.
#include "kernels/machine.h"
#include "kernels/math/floating.h"
#include "kernels/math/integer.h"

namespace xrt::XRT_ISA {
namespace {

using math::at_least;
using math::at_most;
using math::finished;
using math::to_pack;
using math::truth;
using math::where;

// Lets an op on unsigned integers serve the signed ones too.
class EitherSign final : public Registry {
 public:
  explicit EitherSign(Registry& target) : target_(target) {}

  void add_op(const char* name, DType dtype, Form form, Handler handler) override {
    target_.add_op(name, dtype, form, handler);
    for_each_type(Signed{}, [&]<class T>() {
      if (dtype == dtype_of<std::make_unsigned_t<T>>) target_.add_op(name, dtype_of<T>, form, handler);
    });
  }
  void add_cast(DType from, DType to, Cast cast) override { target_.add_cast(from, to, cast); }

 private:
  Registry& target_;
};

using UnsignedAndFloats = decltype(join(Unsigned{}, Floats{}));

template <class T, class F, class Shared>
[[gnu::noinline, gnu::flatten]] void scalar_loop(const Instruction* code, const Port* ports, Index offset,
                                                 Index vectors) {
  T* out = address<T>(ports[code->out], offset);
  Vec<T> splat;
  Reader<T> a(ports[code->a], offset, splat);
  const Shared b(*address<T>(ports[code->b], offset));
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
  if (ports[code->b].mode == kScalar) {
    scalar_loop<T, F, Shared>(code, ports, offset, vectors);
  } else {
    memory_loop<T, WithSecondAs<F, Varying>>(code, ports, offset, vectors);
  }
  XRT_NEXT(XRT_LOST);
}

template <class F>
void division(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(Integers{}, [&]<class T>() {
    add_handler<T>(registry, name, Form::memory,
                   through_memory_by_mode<T, F, math::SharedDivisor<T>, math::LaneDivisors<T>>);
  });
}

template <class List, class F>
void shift(Registry& registry, const char* name, F functor) {
  for_each_type(List{}, [&]<class T>() {
    if constexpr (sizeof(T) >= math::kNarrowestLaneShift) {
      light<Types<T>>(registry, name, functor);
    } else {
      add_handler<T>(registry, name, Form::memory, through_memory_by_mode<T, F, T, Vec<T>>);
    }
  });
}

void add_number_ops(Registry& registry, Registry& either_sign) {
  light<UnsignedAndFloats>(either_sign, "add", [](auto a, auto b) { return a + b; });
  light<UnsignedAndFloats>(either_sign, "subtract", [](auto a, auto b) { return a - b; });
  light<UnsignedAndFloats>(either_sign, "multiply", [](auto a, auto b) { return math::multiply(a, b); });
  light<UnsignedAndFloats>(either_sign, "square", [](auto x) { return math::multiply(x, x); });
  light<UnsignedAndFloats>(either_sign, "negative", [](auto x) { return math::negate(x); });
  light<UnsignedAndFloats>(either_sign, "equal",
                           [](auto a, auto b) { return truth(to_pack(a) == to_pack(b)); });
  light<UnsignedAndFloats>(either_sign, "not_equal",
                           [](auto a, auto b) { return truth(to_pack(a) != to_pack(b)); });
  light<Numbers>(registry, "less", [](auto a, auto b) { return truth(to_pack(a) < to_pack(b)); });
  light<Numbers>(registry, "less_equal", [](auto a, auto b) { return truth(to_pack(a) <= to_pack(b)); });
}

void add_integer_ops(Registry& registry, Registry& either_sign) {
  light<Integers>(registry, "absolute", [](auto x) { return math::unsigned_magnitude(x); });
  light<Integers>(registry, "sign", [](auto x) { return math::integer_sign(x); });
  light<Integers>(registry, "minimum", [](auto a, auto b) { return finished(math::smaller(a, b)); });
  light<Integers>(registry, "maximum", [](auto a, auto b) { return finished(math::larger(a, b)); });

  light<Unsigned>(either_sign, "bitwise_and", [](auto a, auto b) { return a & b; });
  light<Unsigned>(either_sign, "bitwise_or", [](auto a, auto b) { return a | b; });
  light<Unsigned>(either_sign, "bitwise_xor", [](auto a, auto b) { return a ^ b; });
  light<Unsigned>(either_sign, "invert", [](auto x) { return ~x; });
  light<Integers>(registry, "bitwise_count",
                  [](auto x) { return math::count_ones(math::unsigned_magnitude(x)); });
  shift<Unsigned>(either_sign, "left_shift", [](auto a, auto b) { return finished(math::left_shift(a, b)); });
  shift<Integers>(registry, "right_shift", [](auto a, auto b) { return finished(math::right_shift(a, b)); });

  division(registry, "truncate_divide", [](auto a, const auto& b) { return math::truncate_divide(a, b); });
  division(registry, "floor_divide", [](auto a, const auto& b) { return math::integer_floor_divide(a, b); });
  division(registry, "fmod", [](auto a, const auto& b) { return math::integer_fmod(a, b); });
  division(registry, "remainder", [](auto a, const auto& b) { return math::integer_remainder(a, b); });
  heavy<Integers>(registry, "gcd", [](auto a, auto b) { return math::gcd(a, b); });
  heavy<Unsigned>(either_sign, "power", [](auto a, auto b) { return math::integer_power(a, b); });
}

void add_float_ops(Registry& registry) {
  light<Floats>(registry, "divide", [](auto a, auto b) { return a / b; });
  light<Floats>(registry, "sqrt", [](auto x) { return xsimd::sqrt(x); });
  light<Floats>(registry, "absolute", [](auto x) { return math::magnitude(x); });
  light<Floats>(registry, "sign", [](auto x) { return finished(math::sign(x)); });
  light<Floats>(registry, "copysign", [](auto a, auto b) { return math::copysign(a, b); });

  light<Floats>(registry, "minimum",
                [](auto a, auto b) { return finished(where(a == a, at_most(b, a), a)); });
  light<Floats>(registry, "maximum",
                [](auto a, auto b) { return finished(where(a == a, at_least(b, a), a)); });
  light<Floats>(registry, "fmin", [](auto a, auto b) { return finished(where(b == b, at_most(b, a), a)); });
  light<Floats>(registry, "fmax", [](auto a, auto b) { return finished(where(b == b, at_least(b, a), a)); });

  light<Floats>(registry, "floor", [](auto x) { return math::round_down(x); });
  light<Floats>(registry, "ceil", [](auto x) { return math::round_up(x); });
  light<Floats>(registry, "trunc", [](auto x) { return math::round_to_zero(x); });
  light<Floats>(registry, "rint", [](auto x) { return xsimd::nearbyint(x); });

  light<Floats>(registry, "isnan", [](auto x) { return x != x; });
  light<Floats>(registry, "isinf", [](auto x) { return math::isinf(x); });
  light<Floats>(registry, "isfinite", [](auto x) { return math::isfinite(x); });
  light<Floats>(registry, "signbit", [](auto x) { return math::has_sign_bit(x); });

  heavy<Floats>(registry, "nextafter", [](auto a, auto b) { return math::nextafter(a, b); });
  heavy<Floats>(registry, "ldexp", [](auto a, auto b) { return math::ldexp(a, b); });
  heavy<Floats>(registry, "fmod", [](auto a, auto b) { return math::fmod(a, b); });
  heavy<Floats>(registry, "remainder", [](auto a, auto b) { return math::remainder(a, b); });
  heavy<Floats>(registry, "floor_divide", [](auto a, auto b) { return math::floor_divide(a, b); });
}

}  // namespace

void add_arithmetic(Registry& registry) {
  EitherSign either_sign(registry);
  add_number_ops(registry, either_sign);
  add_integer_ops(registry, either_sign);
  add_float_ops(registry);
}

}  // namespace xrt::XRT_ISA
