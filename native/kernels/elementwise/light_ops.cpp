// The ops of a few machine instructions, which run in registers and give NumPy's bits.
#include "kernels/elementwise/byte_lanes.h"
#include "kernels/math/floating.h"
#include "kernels/math/integer.h"

namespace xrt::XRT_ISA {
namespace {

using math::at_least;
using math::at_most;
using math::to_pack;
using math::truth;

using UnsignedAndFloats = decltype(join(Unsigned{}, Floats{}));

template <class List, class F>
void wide_shift(Registry& registry, const char* name, F functor) {
  for_each_type(List{}, [&]<class T>() {
    if constexpr (sizeof(T) >= math::kNarrowestLaneShift) light<Types<T>>(registry, name, functor);
  });
}

void add_number_ops(Registry& registry, Registry& either_sign) {
  commutative<UnsignedAndFloats>(either_sign, "add", [](auto a, auto b) { return a + b; });
  light<UnsignedAndFloats>(either_sign, "subtract", [](auto a, auto b) { return a - b; });
  commutative<UnsignedAndFloats>(either_sign, "multiply",
                                 [](auto a, auto b) { return math::multiply(a, b); });
  light<UnsignedAndFloats>(either_sign, "square", [](auto x) { return math::multiply(x, x); });
  light<UnsignedAndFloats>(either_sign, "negative", [](auto x) { return math::negate(x); });
  symmetric<UnsignedAndFloats>(either_sign, "equal",
                               [](auto a, auto b) { return truth(to_pack(a) == to_pack(b)); });
  symmetric<UnsignedAndFloats>(either_sign, "not_equal",
                               [](auto a, auto b) { return truth(to_pack(a) != to_pack(b)); });
  predicate<Numbers>(registry, "less", [](auto a, auto b) { return truth(to_pack(a) < to_pack(b)); });
  predicate<Numbers>(registry, "less_equal", [](auto a, auto b) { return truth(to_pack(a) <= to_pack(b)); });
}

void add_integer_ops(Registry& registry, Registry& either_sign) {
  light<Integers>(registry, "absolute", [](auto x) { return math::unsigned_magnitude(x); });
  light<Types<std::int32_t>>(registry, "to_float", [](auto x) { return math::convert<float>(x); });
  light<Integers>(registry, "sign", [](auto x) { return math::integer_sign(x); });
  commutative<Integers>(registry, "minimum", [](auto a, auto b) { return math::smaller(a, b); });
  commutative<Integers>(registry, "maximum", [](auto a, auto b) { return math::larger(a, b); });

  commutative<Unsigned>(either_sign, "bitwise_and", [](auto a, auto b) { return a & b; });
  commutative<Unsigned>(either_sign, "bitwise_or", [](auto a, auto b) { return a | b; });
  commutative<Unsigned>(either_sign, "bitwise_xor", [](auto a, auto b) { return a ^ b; });
  light<Unsigned>(either_sign, "invert", [](auto x) { return ~x; });
  light<Integers>(registry, "bitwise_count",
                  [](auto x) { return math::count_ones(math::unsigned_magnitude(x)); });
  wide_shift<Unsigned>(either_sign, "left_shift", [](auto a, auto b) { return math::left_shift(a, b); });
  wide_shift<Integers>(registry, "right_shift", [](auto a, auto b) { return math::right_shift(a, b); });
}

// On bytes, of which any but 0 is true. They give 0 or 1.
void add_logical_ops(Registry& registry) {
  using Bytes = Vec<std::uint8_t>;
  static constexpr auto one_if = [](Bytes x) { return math::smaller(x, Bytes(1)); };
  commutative<Types<std::uint8_t>>(registry, "logical_and",
                                   [](Bytes a, Bytes b) { return one_if(math::smaller(a, b)); });
  commutative<Types<std::uint8_t>>(registry, "logical_or", [](Bytes a, Bytes b) { return one_if(a | b); });
  commutative<Types<std::uint8_t>>(registry, "logical_xor",
                                   [](Bytes a, Bytes b) { return one_if(a) ^ one_if(b); });
  light<Types<std::uint8_t>>(registry, "logical_not", [](Bytes x) { return one_if(x) ^ Bytes(1); });
}

// The same on wider integers, as truth values.
void add_wide_logical_ops(Registry& registry) {
  symmetric<WideLanes>(registry, "both",
                       [](auto a, auto b) { return truth((to_pack(a) != 0) & (to_pack(b) != 0)); });
  symmetric<WideLanes>(registry, "either", [](auto a, auto b) { return truth(to_pack(a | b) != 0); });
  symmetric<WideLanes>(registry, "just_one",
                       [](auto a, auto b) { return truth((to_pack(a) == 0) ^ (to_pack(b) == 0)); });
}

void add_float_ops(Registry& registry) {
  light<Floats>(registry, "divide", [](auto a, auto b) { return a / b; });
  light<Floats>(registry, "sqrt", [](auto x) { return xsimd::sqrt(x); });
  light<Floats>(registry, "absolute", [](auto x) { return math::magnitude(x); });
  light<Floats>(registry, "sign", [](auto x) { return math::sign(x); });
  light<Floats>(registry, "copysign", [](auto a, auto b) { return math::copysign(a, b); });

  light<Floats>(registry, "minimum", [](auto a, auto b) { return math::minimum(a, b); });
  light<Floats>(registry, "maximum", [](auto a, auto b) { return math::maximum(a, b); });
  // The same in one step, where b is neither NaN nor zero.
  light<Floats>(registry, "at_most", [](auto a, auto b) { return at_most(a, b); });
  light<Floats>(registry, "at_least", [](auto a, auto b) { return at_least(a, b); });
  light<Floats>(registry, "rectify", [](auto x) { return at_least(x, 0) + 0; });  // maximum(x, +0)
  light<Floats>(registry, "fmin", [](auto a, auto b) { return math::fmin(a, b); });
  light<Floats>(registry, "fmax", [](auto a, auto b) { return math::fmax(a, b); });

  light<Floats>(registry, "floor", [](auto x) { return math::round_down(x); });
  light<Floats>(registry, "ceil", [](auto x) { return math::round_up(x); });
  light<Floats>(registry, "trunc", [](auto x) { return math::round_to_zero(x); });
  light<Floats>(registry, "rint", [](auto x) { return xsimd::nearbyint(x); });

  predicate<Floats>(registry, "isnan", [](auto x) { return x != x; });
  predicate<Floats>(registry, "isinf", [](auto x) { return math::isinf(x); });
  predicate<Floats>(registry, "isfinite", [](auto x) { return math::isfinite(x); });
  predicate<Floats>(registry, "signbit", [](auto x) { return math::has_sign_bit(x); });
}

}  // namespace

void add_light_ops(Kernels& /*kernels*/, Registry& registry) {
  add_moves(registry);
  add_byte_lanes(registry);
  EitherSign either_sign(registry);
  add_number_ops(registry, either_sign);
  add_integer_ops(registry, either_sign);
  add_logical_ops(registry);
  add_wide_logical_ops(registry);
  add_float_ops(registry);
}

}  // namespace xrt::XRT_ISA
